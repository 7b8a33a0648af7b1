"""What a write costs as a task grows, a warm start, and memory. These are measured against MemIML's own figures."""

import asyncio
import sys
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

from driving import Server, each_timed, timed

from rows.bench import Bench, at_most

_CACHE_MB = 512
"""The default."""


async def writes(bench: Bench) -> None:
    async def seconds(server: Server, task: str, examples: Sequence[Any], size: int, **asked: object) -> float:
        """The mean, since a few writes to a large task cost much more than the rest."""

        async def add_and_ask(example: Any) -> None:
            await server.post(f"/tasks/{task}{size}/support", {"examples": [example]})
            await server.predict(f"{task}{size}", **asked)

        await server.post(f"/tasks/{task}{size}/support", {"examples": examples[:size]})
        return fmean(await each_timed(add_and_ask, examples[-bench.size(20 if task == "labels" else 4, 1) :]))

    work = "Adding one to {:,} {}, and the next answer"
    async with bench.ours(replying=True) as server:
        sizes = (4, 40) if bench.is_tiny else (100, 1000, 10_000)
        intents = [{"text": text, "label": label} for text, label in bench.texts.intents(sizes[-1] + 20)]
        costs = [await seconds(server, "labels", intents, size, text="What is my balance?") for size in sizes]
        for size, small, large in zip(sizes[1:], costs, costs[1:], strict=False):
            at_most(work.format(size, "examples"), "s", large, f"At {size // 10:,}", small, 2.5)
        size = bench.size(500, 10)
        dialogues, asked = bench.texts.dialogues(size + 4, bench.size(99, 2)), {"max_tokens": 8, "text": "Any pets?"}
        small, large = [await seconds(server, "voice", dialogues, count, **asked) for count in (size // 10, size)]
        at_most(work.format(size, "dialogues"), "s", large, f"At {size // 10}", small, 2.5)


async def start(bench: Bench) -> None:
    async def until_ready() -> float:
        async with bench.ours() as server:
            return server.start_seconds

    async def importing() -> None:
        await (await asyncio.create_subprocess_exec(sys.executable, "-c", "import torch, transformers")).wait()

    await until_ready()  # This one may be cold.
    pairs = [(await until_ready(), await timed(importing())) for _ in range(bench.size(3, 1))]
    ours, imports = map(median, zip(*pairs, strict=True))
    at_most("A warm start", "s", ours, "`import torch, transformers`", imports, 1.5)


async def memory(bench: Bench) -> None:
    """Every task is asked once, quickly enough to fill the cache. Growth counts from when all code has run once."""
    count = bench.size(10_000, 8)
    texts, sizes = bench.texts.short_texts(count), list[float]()

    async def ask(task: int) -> None:
        await server.predict(task, text=texts[task])
        if task % 50 == 0:
            sizes.append(server.megabytes)

    async with bench.ours("--cache-mb", _CACHE_MB) as server:
        for tasks in (range(bench.size(32, 2)), range(count)):
            before = server.megabytes
            await each_timed(lambda task: server.teach(task, bench.texts.small_task(6)), tasks, 8)
            await each_timed(ask, tasks, 32)
    at_most(f"Memory that {count:,} tasks add", "MB", max(sizes) - before, "The cache's budget", _CACHE_MB, 1)
    at_most("Memory in all, classifying only", "MB", max(sizes), "The limit", 1200, 1)
