"""What `./run`, the image and the settings assume about the machine."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import PackageNotFoundError, metadata
from pathlib import Path

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from memiml_app.settings import Settings, core_quota
from support.servers import free_port

ROOT = Path(__file__).parents[2]


def test_every_pin_installs_on_the_oldest_python_that_we_name():
    oldest = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"].removeprefix(">=")
    needs = {}
    for name in re.findall(r"^([\w.-]+)==", (ROOT / "constraints.txt").read_text(), re.MULTILINE):
        with suppress(PackageNotFoundError):
            needs[name] = SpecifierSet(metadata(name).get("Requires-Python", ""))
    assert len(needs) > 50
    assert [name for name, versions in needs.items() if oldest not in versions] == []


def run_in_a_copy(folder, pretence=""):
    """`./run` with no package index, so that it stops before it installs anything."""
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "docker", folder / "docker")
    (folder / "sitecustomize.py").write_text(f"import platform, sys\n{pretence}")
    variables = {"PYTHON": sys.executable, "PYTHONPATH": folder, "PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull}
    variables["PATH"] = os.environ["PATH"]
    return subprocess.run([folder / "run", "tasks"], env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("pretence", "cure"),
    [
        ("sys.version_info = (3, 10, 9)", "PYTHON=python3.12"),
        ("sys.version_info = (3, 15, 0)", "PYTHON=python3.12"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Docker"),
        ("platform.system, platform.libc_ver = lambda: 'Linux', lambda: ('musl', '1.2')", "Docker"),
    ],
)
def test_run_refuses_what_torch_has_no_wheel_for(tmp_path, pretence, cure):
    result = run_in_a_copy(tmp_path, pretence)
    assert (result.returncode, cure in result.stderr, (tmp_path / ".venv").exists()) == (1, True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a torch with CUDA.")
def test_run_changes_to_the_python_that_is_named_and_announces_cuda(tmp_path):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("python", "pip"):
        (tmp_path / ".venv/bin" / name).write_text("#!/bin/sh\necho another Python")
        (tmp_path / ".venv/bin" / name).chmod(0o755)
    assert "about 3 GB" in run_in_a_copy(tmp_path).stderr
    assert (tmp_path / ".venv/bin/python").resolve() == Path(sys.executable).resolve()


@pytest.mark.parametrize("status", [200, 503])
def test_the_images_health_check_ignores_a_proxy(status):
    class Probed(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status if self.path == "/ready" else 404)
            self.end_headers()

    _, *arguments = json.loads(re.search(r"HEALTHCHECK.*\n\s*CMD (.*)", (ROOT / "Dockerfile").read_text())[1])
    with HTTPServer(("127.0.0.1", 0), Probed) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        variables = {"MEMIML_PORT": str(server.server_port), "HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}
        assert subprocess.run([sys.executable, *arguments], env=variables).returncode == (status != 200)


def test_compose_starts_offline_and_gives_nginx_and_redis_their_limits():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    nginx = dict(re.findall(r"(worker_\w+) (\d+);", (ROOT / "docker/nginx.conf").read_text()))
    assert (
        services["nginx"]["ulimits"]["nofile"] >= int(nginx["worker_rlimit_nofile"]) > int(nginx["worker_connections"])
    )
    assert (services["memiml"]["pull_policy"], "--maxmemory" in services["redis"]["command"]) == ("never", True)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_containers_quota_of_cores(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert core_quota(tmp_path) == cores


def test_a_kubernetes_service_named_memiml_does_not_set_the_port(monkeypatch):
    for value, port in (("tcp://127.0.0.1:80", 8000), ("81", 81)):
        monkeypatch.setenv("MEMIML_PORT", value)
        assert Settings().port == port
