"""What a write costs as a task grows, a warm start, and memory. These are measured against MemIML's own figures."""

import asyncio
import sys
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, median
from typing import Any

from driving import Server, each_timed, timed

from rows.bench import Bench, at_most, compare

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


async def history(bench: Bench) -> None:
    """One voice's support of 3,000 words, then ten years of chat behind a first page with a fact on it."""
    talk = [("user", "What did you call the boat in the end?"), ("assistant", "She's the Puffin, and she's yellow.")]
    first = {"messages": [{"role": role, "content": text} for role, text in talk], "time": "2016-01-01T00:00:00Z"}
    dialogues, sizes = bench.texts.years_of_chat(bench.size(50_000, 40)), list[float]()
    short = dialogues[: 1 + bisect_left(list(accumulate(map(_words, dialogues))), 3000)]

    async def teach(task: str, examples: Sequence[Any]) -> float:
        teaching = asyncio.ensure_future(timed(server.post(f"/tasks/{task}/support", {"examples": examples})))
        while not teaching.done():
            sizes.append(server.megabytes)
            await asyncio.wait([teaching], timeout=0.1)
        return await teaching

    async with bench.ours(replying=True) as server:
        await server.post("/tasks/warm/support", {"examples": [first]})
        taught = await teach("short", short)
        at_most(f"Teaching {sum(map(_words, short)):,} words of chat", "s", taught, "The limit", 15, 1)
        lines = sum(len(dialogue["messages"]) for dialogue in dialogues)
        compare(f"Teaching {lines:,} lines of chat", "s", await teach("long", [first, *dialogues]), {})
        asking = asyncio.ensure_future(server.predict("long", text="remind me what your boat's name is"))
        took, (answer,) = await timed(asking), (await asking)["predictions"]
        compare(f"A reply from its first page ({'found' if 'Puffin' in answer['reply'] else 'missed'})", "s", took, {})
        at_most("Memory at its peak, with both models", "MB", max(*sizes, server.megabytes), "The limit", 4000, 1)


def _words(dialogue: Any) -> int:
    return sum(len(message["content"].split()) for message in dialogue["messages"])
