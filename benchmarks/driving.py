"""Starts a server, and times requests to it. The client shares the machine's cores with every server alike."""

import asyncio
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import psutil

T = TypeVar("T")
MEMIML = Path(sys.executable).with_name("memiml")


@dataclass
class Server:
    session: aiohttp.ClientSession
    url: str
    pid: int
    start_seconds: float

    async def post(self, path: str, body: object) -> Any:
        async with self.session.post(self.url + path, json=body, raise_for_status=True) as response:
            return await response.json()

    async def teach(self, task: object, rows: Iterable[tuple[str, str]]) -> Any:
        return await self.post(f"/tasks/{task}/support", {"examples": [{"text": t, "label": x} for t, x in rows]})

    async def predict(self, task: object, **body: object) -> Any:
        return await self.post(f"/tasks/{task}/predict", body)

    @property
    def megabytes(self) -> float:
        return psutil.Process(self.pid).memory_info().rss / 2**20


@asynccontextmanager
async def running(*command: object, probe: str = "/openapi.json", **options: Any) -> AsyncIterator[Server]:
    """The command is given a free port as its last argument. `options` are `Popen`'s."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url, started = f"http://127.0.0.1:{port}", time.perf_counter()
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([*map(str, command), str(port)], stdout=log, stderr=log, **options) as process,
    ):
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(1800)) as session:
                while process.poll() is None:
                    with suppress(aiohttp.ClientError):
                        async with session.get(url + probe, raise_for_status=True):
                            break
                    await asyncio.sleep(0.02)
                yield Server(session, url, process.pid, time.perf_counter() - started)
        except aiohttp.ClientError:
            log.seek(0)
            sys.stderr.write(log.read().decode()[-3000:])
            raise
        finally:
            process.kill()


@asynccontextmanager
async def memiml(*options: object, folder: str | None = None) -> AsyncIterator[Server]:
    with tempfile.TemporaryDirectory() as empty:
        async with running(
            MEMIML, "serve", "--data-dir", folder or empty, *options, "--port", probe="/ready"
        ) as server:
            yield server


async def timed(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def each_timed(work: Callable[[T], Awaitable[object]], items: Iterable[T], clients: int = 1) -> list[float]:
    queue, seconds = iter(items), []

    async def client() -> None:
        for item in queue:
            seconds.append(await timed(work(item)))

    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds


async def per_second(work: Callable[[T], Awaitable[object]], items: list[T], clients: int) -> float:
    return len(items) / await timed(each_timed(work, items, clients))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
