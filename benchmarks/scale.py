"""What a task takes in the store and to load, and how short requests fare beside long ones.

Usage: python benchmarks/scale.py DATA_FOLDER [mixed] [tasks]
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

TASKS = 200


async def tasks(texts: Workloads) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with memiml(folder=folder) as server:
            await each_timed(lambda task: server.teach(task, texts.small_task(10)), range(TASKS), 8)
        async with memiml(folder=folder) as server:
            pairs = [
                [await timed(server.predict(task, text=text)) for _ in range(2)]
                for task, text in enumerate(texts.short_texts(TASKS))
            ]
            cold, warm = (1000 * median(column) for column in zip(*pairs, strict=True))
            row("A task that is not cached, and one that is", f"{cold:.1f} ms, {warm:.1f} ms", "Within 2×")
            with closing(sqlite3.connect(Path(folder, "tasks.sqlite3"))) as db:
                size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                before = db.execute(size).fetchone()[0]
                for task in texts.arsc:
                    await server.teach(task.name, task.support)
                reviews = (db.execute(size).fetchone()[0] - before) / len(texts.arsc)
            stored = f"{before / TASKS / 1e3:.0f} KB, {reviews / 1e3:.0f} KB"
            row("Stored for 10 short texts, and for 10 reviews", stored, "")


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
    for part in parts or ("mixed", "tasks"):
        await {"mixed": mixed, "tasks": tasks}[part](texts)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
