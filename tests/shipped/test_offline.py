"""Starting when the hub cannot be reached. The hub's address here is a socket of the test's own."""

import os
import socket
import subprocess

import pytest

from support.servers import free_port, serve_command, serving_process


@pytest.mark.usefixtures("shipped")
def test_once_the_backbones_are_cached_a_start_needs_no_hub(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with serving_process("--data-dir", tmp_path, HF_ENDPOINT=hub, HF_HUB_DISABLE_TELEMETRY="1") as api:
            assert api.teach("sam", [{"fact": "I keep bees."}])["total"] == 1
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_first_start_with_no_network_says_what_to_do(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = serve_command("--data-dir", tmp_path, "--port", free_port())
    result = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Could not load the backbone 'intfloat/e5-small-v2'")
    assert "Traceback" not in result.stderr
