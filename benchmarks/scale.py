"""How the service grows with tasks and examples, and how short requests fare beside long ones.

Usage: python benchmarks/scale.py DATA_FOLDER [examples] [mixed] [tasks]
"""

import asyncio
import itertools
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

import uvloop
from driving import each_timed, memiml, row, timed
from workloads import Workloads

CACHE_MB = 64


async def tasks(texts: Workloads) -> None:
    """The cache is kept small, so that even 1,000 tasks about fill it."""
    with tempfile.TemporaryDirectory() as folder:
        async with memiml("--cache-mb", CACHE_MB, folder=folder) as server:
            row("Resident memory with no task", f"{server.megabytes:.0f} MB", "")
            for start, count in ((0, 1000), (1000, 10_000)):
                await each_timed(lambda task: server.teach(task, texts.small_task(10)), range(start, count), 8)
                row(f"With {count:,} tasks", f"{server.megabytes:.0f} MB", f"At most {CACHE_MB} MB more")
            pairs = [
                [await timed(server.predict(task, text=text)) for _ in range(2)]
                for task, text in enumerate(texts.short_texts(200))
            ]
            cold, warm = (1000 * median(column) for column in zip(*pairs, strict=True))
            row("A task that is not cached, and one that is", f"{cold:.1f} ms, {warm:.1f} ms", "Within 2×")
            with closing(sqlite3.connect(Path(folder, "tasks.sqlite3"))) as db:
                size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                before = db.execute(size).fetchone()[0]
                for task in texts.arsc:
                    await server.teach(task.name, task.support)
                reviews = (db.execute(size).fetchone()[0] - before) / len(texts.arsc)
            row(
                "Stored for 10 short texts, and for 10 reviews",
                f"{before / 1e7:.0f} KB, {reviews / 1e3:.0f} KB",
                "Under 100 KB",
            )


async def examples(texts: Workloads) -> None:
    async with memiml() as server:
        for count in (100, 1000, 10_000):
            rows = texts.intents(count + 5)
            afresh = await timed(server.teach(count, rows[:count]))
            one = median(await each_timed(lambda extra, count=count: server.teach(count, [extra]), rows[count:]))
            target = {1000: "Under a tenth", 10_000: "About linear"}.get(count, "")
            row(f"Teaching {count:,} examples of 150 intents, then one more", f"{afresh:.2f} s, {one:.2f} s", target)


async def mixed(texts: Workloads) -> None:
    async with memiml() as server:
        await server.teach("short", texts.small_task())
        await server.post(
            "/tasks/voice/support", {"examples": [d.model_dump() for d in texts.speakers[0].dialogues[1:6]]}
        )
        cues = itertools.cycle(message.content for message in texts.speakers[0].dialogues[0].messages)
        teaching = asyncio.ensure_future(timed(server.teach("large", texts.intents(5000))))

        def meanwhile(items: itertools.cycle) -> itertools.takewhile:
            return itertools.takewhile(lambda _: not teaching.done(), items)

        replies, labels = await asyncio.gather(
            each_timed(lambda cue: server.predict("voice", text=cue), meanwhile(cues), 4),
            each_timed(
                lambda text: server.predict("short", text=text), meanwhile(itertools.cycle(texts.short_texts(500)))
            ),
        )
        work = f"p99 of {len(labels)} labels, during {len(replies)} replies and the teaching of 5,000 examples"
        row(work, f"{1000 * quantiles(labels, n=100)[-1]:.0f} ms", "Under 300 ms")


async def main(data: str, *parts: str) -> None:
    texts = Workloads(Path(data))
    row("Work", "Measured", "Target")
    row(*["---"] * 3)
    for part in parts or ("examples", "mixed", "tasks"):
        await {"examples": examples, "mixed": mixed, "tasks": tasks}[part](texts)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
