"""Times each feature over HTTP, on the command line and in Python, with a small input and a large one.

Usage: python benchmarks/interfaces.py DATA_FOLDER [--tiny] [--classifier BUNDLE] [--generator BUNDLE]

HTTP is the Python client. The command's time includes starting it, and reading and writing its files.
"""

import argparse
import csv
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import uvloop
from driving import MEMIML, memiml, row
from workloads import Workloads

from memiml_app.client import Client
from memiml_core import load_bundle


class Job(NamedTuple):
    """One piece of work, three ways. The first two each have a task of their own."""

    name: str
    http: Callable[[], object]
    command: Sequence[object]
    python: Callable[[], object] | None = None


def table(path: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def label_jobs(client: Client, model: Any, texts: Workloads, folder: Path, taught: int, asked: int) -> Iterator[Job]:
    rows = texts.banking.support[:taught]
    examples, states = [{"text": text, "label": label} for text, label in rows], []
    http, cli = f"http{taught}", f"cli{taught}"
    yield Job(
        f"Teach {len(rows):,} examples",
        lambda: client.teach(http, examples),
        ["teach", cli, table(folder / "taught.csv", ["text", "label"], rows)],
        lambda: states.append(model.adapt(examples)),
    )
    pile = [f"{text} {number}" for number, text in enumerate(texts.short_texts(5 * taught))]
    yield Job(
        f"Add a pile of {len(pile):,}",
        lambda: client.add_unlabelled(http, pile),
        ["teach", cli, table(folder / "pile.csv", ["text"], [[text] for text in pile]), "--unlabelled"],
        lambda: states.append(model.adapt([*examples, *({"unlabelled": text} for text in pile)])),
    )
    queries = [f"{text} {number}" for number, text in enumerate(texts.short_texts(asked))]
    source = table(folder / "asked.csv", ["text"], [[text] for text in queries])
    yield Job(
        f"Label {asked:,}",
        lambda: client.classify(http, queries),
        ["predict", cli, "-i", source, "-o", folder / "answers.csv", "--overwrite"],
        lambda: model.predict(states[-1], queries),
    )
    yield Job("Choose 10 to label next", lambda: client.next(http), ["tasks", "next", cli])
    yield Job("Report", lambda: client.report(http), ["tasks", "report", cli])
    yield Job("Export", lambda: client.export_task(http), ["export", cli, "-o", folder / "out.jsonl", "--overwrite"])


def reply_jobs(client: Client, model: Any, texts: Workloads, folder: Path, count: int) -> Iterator[Job]:
    dialogues, states = texts.dialogues(count, 16), []
    (path := folder / "chats.jsonl").write_text("\n".join(map(json.dumps, dialogues)), encoding="utf-8")
    http, cli, question = f"http-voice{count}", f"cli-voice{count}", "What do you like doing at the weekend?"
    yield Job(
        f"Teach {sum(len(dialogue['messages']) for dialogue in dialogues):,} lines of chat",
        lambda: client.teach(http, dialogues),
        ["teach", cli, path],
        lambda: states.append(model.adapt(dialogues)),
    )
    candidates = ["I mostly sleep in.", "No, thank you.", "Hiking, if it is dry.", "It costs ten pounds."]
    for name, options, flags in (
        ("One reply", {}, []),
        ("Three suggestions", {"n": 3}, ["-n", 3]),
        ("Rank four candidates", {"candidates": candidates}, [f"--candidate={text}" for text in candidates]),
    ):
        yield Job(
            name,
            lambda options=options: client.reply(http, question, **options),
            ["predict", cli, question, *flags],
            lambda options=options: model.predict(states[0], [question], **options),
        )
    yield Job(
        "Search",
        lambda: client.search(http, question),
        ["tasks", "search", cli, question],
        lambda: model.search(states[0], question),
    )


def seconds(work: Callable[[], object] | None) -> str:
    if work is None:
        return ""
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.3g} s"


async def main(data: Path, tiny: bool, classifier: str, generator: str) -> None:
    texts, labeller, writer = Workloads(data), load_bundle(classifier), load_bundle(generator)
    async with memiml("--bundle", classifier, "--bundle", generator) as server:
        with Client(server.url) as client, tempfile.TemporaryDirectory() as name:

            def run(job: Job) -> tuple[str, ...]:
                command = [MEMIML, *map(str, job.command), "--url", server.url]
                ways = job.http, lambda: subprocess.run(command, check=True, capture_output=True), job.python
                return job.name, *map(seconds, ways)

            def jobs(taught: int, asked: int, dialogues: int) -> Iterator[Job]:
                yield from label_jobs(client, labeller, texts, Path(name), taught, asked)
                yield from reply_jobs(client, writer, texts, Path(name), dialogues)

            for job in () if tiny else jobs(20, 1, 1):  # Each way's first call sets things up.
                run(job)
            row("Work", "HTTP", "Command line", "Python")
            row(*["---"] * 4)
            for sizes in [(30, 1, 2)] if tiny else [(30, 1, 20), (770, 5000, 320)]:
                for job in jobs(*sizes):
                    row(*run(job))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tiny", action="store_true", help="only show that each row works")
    parser.add_argument("--classifier", default="classifier")
    parser.add_argument("--generator", default="dialogue")
    uvloop.run(main(**vars(parser.parse_args())))
