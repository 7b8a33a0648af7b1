"""The service on loopback, in a thread or in a process of its own."""

import asyncio
import gc
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager

import httpx
import pytest
import torch
import transformers
import uvicorn

from memiml_app.cli.main import app
from memiml_app.http.server import configure
from memiml_app.service import catalogue
from memiml_app.service.assembly import open_service
from memiml_app.settings import Settings
from memiml_core import load_bundle
from support.tiny_data import reviews

# A process forked from one that has the imports done starts in a second instead of five.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "memiml_app.cli.main",
        "memiml_app.http.server",
        *(f"transformers.models.{m}.modeling_{m}" for m in ("bert", "llama")),
    ]
)


def program(name):
    if not (path := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        pytest.skip(f"{name} is not installed (on Debian: apt-get install {name})")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120, ignoring=()):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except ignoring:
            pass
        time.sleep(0.02)
    raise TimeoutError("The condition never held.")


class Client(httpx.Client):
    """Shorthand for the calls that most tests make."""

    def __init__(self, port, **options):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False, verify=False, **options)

    def ok(self, method, path, body=None, **options):
        response = self.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def teach(self, task, examples):
        return self.ok("POST", f"/tasks/{task}/support", {"examples": examples})

    def predict(self, task, **body):
        return self.ok("POST", f"/tasks/{task}/predict", body)["predictions"]


@contextmanager
def serving(**options):
    """The service on a thread. The client's `service` shows its insides."""
    settings, started = Settings(port=free_port(), device="cpu", **options), Future()

    async def serve():
        try:
            async with open_service(settings) as service:
                server = uvicorn.Server(configure(settings, service))
                started.set_result((service, server, asyncio.get_running_loop()))
                await server.serve()
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    service, server, loop = started.result()
    try:
        wait_until(lambda: server.started)
        with Client(settings.port) as client:
            client.service = service
            client.on_loop = lambda work: asyncio.run_coroutine_threadsafe(_call(work), loop).result()
            yield client
    finally:
        server.should_exit = True
        thread.join()


async def _call(work):
    return work()


def serve_command(*arguments):
    return [sys.executable, "-c", "from memiml_app.cli.main import app; app()", "serve", *map(str, arguments)]


@contextmanager
def serving_process(*arguments, **environment):
    """`memiml serve`. Leaving the block is a `kill -9`."""
    port = free_port()
    process = subprocess.Popen(serve_command("--port", port, *arguments), env=os.environ | environment)
    try:
        with Client(port) as client:
            wait_until(
                lambda: process.poll() is not None or client.get("/ready").is_success, ignoring=httpx.TransportError
            )
            assert process.poll() is None
            client.process = process
            yield client
    finally:
        process.kill()
        process.wait()


class Replica:
    """`memiml serve` in a process that can be killed and started again. Its output goes to `log`.

    `patches` sets constants in that process, by their dotted names.
    """

    def __init__(self, log, patches=None, **settings):
        self.port, self.log, self._patches = free_port(), log, patches or {}
        self._variables = _variables(settings)
        self.start()

    def start(self):
        self.process = _FORKS.Process(
            target=_serve, args=(self.port, self.log, self._variables, self._patches), daemon=True
        )
        self.process.start()
        with Client(self.port) as client:
            wait_until(lambda: not self.process.is_alive() or client.get("/health"), ignoring=httpx.TransportError)
        assert self.process.is_alive(), self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class RespawningReplica:
    """`memiml serve` with one bundle, which starts again by itself whenever it is killed.

    Each life is forked from a process that has loaded the model and opened nothing, so that a thousand are cheap.
    """

    def __init__(self, log, bundle, **settings):
        self.port, self.log, (self._pids, theirs) = free_port(), log, _FORKS.Pipe(duplex=False)
        variables = _variables(settings | {"bundle": bundle, "precision": "fp32"})
        self._parent = _FORKS.Process(target=_respawn, args=(self.port, log, variables, theirs), daemon=True)
        self._parent.start()
        theirs.close()
        self._pid = self._pids.recv()

    def kill(self):
        """The life before must have been ended by this method, and not by itself."""
        assert not self._pids.poll(), self.log.read_text()[-2000:]
        os.kill(self._pid, signal.SIGKILL)
        self._pid = self._pids.recv()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self._parent.pid, signal.SIGKILL)
        self._parent.join()


def _respawn(port, log, variables, pids):
    os.setpgrp()
    os.environ.update(variables | {"TOKENIZERS_PARALLELISM": "false"})
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)  # A pool of threads would not survive a fork.
    learner = load_bundle(variables["MEMIML_BUNDLE"], "cpu", "fp32")
    learner.predict(learner.adapt(reviews(4)), ["a"])  # The first call makes torch set much up.
    catalogue.load_learner = lambda *_, **__: learner
    gc.freeze()
    while pid := os.fork():
        pids.send(pid)
        os.waitpid(pid, 0)
    _serve(port, log, {}, {})


def _variables(settings):
    return {f"MEMIML_{name.upper()}": str(value) for name, value in settings.items()}


def _serve(port, log, variables, patches):
    for name, value in patches.items():
        pytest.MonkeyPatch().setattr(name, value)
    os.environ.update(variables)
    # A pipe, since a test may limit the size of the files that this process writes.
    copier = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log.open("ab"))
    for stream in (1, 2):
        os.dup2(copier.stdin.fileno(), stream)
    app(["serve", "--port", str(port), "--device", "cpu"])
