"""What the product contacts and leaves behind, in a network namespace of its own with a clean home."""

import os
import re
import subprocess
import sys

import pytest
from huggingface_hub import constants

from support.servers import free_port, program, serve_command

LIBRARY = """
from memiml_core import load_bundle

classifier = load_bundle("classifier")
task = classifier.adapt([{"text": "I love it.", "label": "good"}, {"text": "It broke.", "label": "bad"}])
assert classifier.predict(task, ["A waste of money."])[0].label == "bad"
"""
SERVICE = """
import subprocess, sys
from memiml_app.client import Client

service = subprocess.Popen(sys.argv[1:])
try:
    with Client("http://127.0.0.1:8000", retries=12) as client:
        client.teach("sam", [{"fact": "I keep bees."}])
        assert client.reply("sam", "Any hobbies?").reply
finally:
    service.terminate()
    service.wait()
"""


def isolated(tmp_path, script, *arguments):
    """Runs a script with only loopback. Returns the ports that it addressed, and the files that it left at home.

    The models' graphs do not count.
    """
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    namespace = [program("unshare"), "--map-root-user", "--net", "sh", "-c", '"$0" link set lo up && exec "$@"']
    strace = [program("strace"), "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", trace]
    environment = {"HOME": str(home), "PATH": os.defpath, "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    command = [*namespace, program("ip"), *strace, sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    ports = {int(port) for port in re.findall(r"sin6?_port=htons\((\d+)\)", trace.read_text())}
    graphs = home / ".cache/huggingface/assets/memiml/compiled-1"
    return ports, [path for path in home.rglob("*") if path.is_file() and path.parent != graphs]


@pytest.mark.usefixtures("shipped")
def test_the_library_contacts_nothing_and_leaves_only_its_graphs(tmp_path):
    assert isolated(tmp_path, LIBRARY) == (set(), [])


@pytest.mark.usefixtures("shipped")
def test_the_service_and_its_client_contact_only_each_other(tmp_path):
    assert isolated(tmp_path, SERVICE, *serve_command("--data-dir", tmp_path / "store")) == ({8000}, [])


def test_a_first_start_with_no_network_says_what_to_do(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = serve_command("--data-dir", tmp_path, "--port", free_port())
    result = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Could not load the backbone 'intfloat/e5-small-v2'")
    assert "Traceback" not in result.stderr
