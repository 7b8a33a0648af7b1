"""Real servers on loopback: Redis, and the service in a thread or in a process of its own."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager

import httpx
import pytest
import redis
import uvicorn

from memiml_app.server import configure
from memiml_app.service import open_service
from memiml_app.settings import Settings

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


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


class RedisServer:
    def __init__(self, folder, options=DURABLE):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed (on Debian: apt-get install redis-server)")
        folder.mkdir(exist_ok=True)
        port = free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url)
        self._command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            "--dir",
            folder,
            "--save",
            "",
            *options,
        ]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self.client.ping, ignoring=redis.RedisError)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Client(httpx.Client):
    """Shorthand for the calls that most tests make."""

    def __init__(self, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)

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
    return [sys.executable, "-c", "from memiml_app.cli import app; app()", "serve", *map(str, arguments)]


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
