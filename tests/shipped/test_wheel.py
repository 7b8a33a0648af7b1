"""Installed outside the checkout, the package does the main job. It borrows this environment's dependencies."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from support.servers import Client, free_port, wait_until

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves_teaches_and_predicts(tmp_path, source):
    pip = sys.executable, "-m", "pip"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    else:
        repository = tmp_path / "repository"
        for part in ("app", "memiml_core", "training"):
            shutil.copytree(ROOT / part, repository / part)
        for name in ("pyproject.toml", "README.md", ".gitignore"):
            shutil.copy(ROOT / name, repository)
        for arguments in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"],
        ):
            run("git", *arguments, cwd=repository)
        package = f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python, memiml = tmp_path / "venv/bin/python", tmp_path / "venv/bin/memiml"
    run(*pip, "--python", python, "install", "--no-deps", package)
    # Listing a folder here does not run its own .pth files, so the checkout's editable install stays out.
    (next((tmp_path / "venv").glob("lib/*/site-packages")) / "dependencies.pth").write_text(site.getsitepackages()[0])
    script = "import memiml_app as a, memiml_core as c, memiml_training.datasets.dialogues.written as p; print(a, c, p)"
    script += "; p.read_written(p.VOICES / 'details')"
    assert run(python, "-c", script, cwd=tmp_path).count(str(tmp_path)) == 3

    port = free_port()
    here = {"cwd": tmp_path, "env": os.environ | {"MEMIML_URL": f"http://127.0.0.1:{port}"}}
    with (
        subprocess.Popen([memiml, "serve", "--port", str(port), "--data-dir", tmp_path], **here) as server,
        Client(port) as api,
    ):
        try:
            wait_until(lambda: server.poll() is not None or api.get("/ready"), ignoring=httpx.TransportError)
            assert api.get("/").is_success
            assert api.get("/console/main.js").is_success
            run(memiml, "teach", "reviews", ROOT / "examples/reviews.csv", **here)
            run(memiml, "teach", "sam", ROOT / "examples/chat.csv", "--me", "Sam", **here)
            assert "negative" in run(memiml, "predict", "reviews", "It broke at once.", **here)
            assert "Denver" in run(memiml, "predict", "sam", "Where do you live?", **here)
        finally:
            server.kill()
