"""Times teaching and predicting over HTTP, on a running service and a quiet machine.

Usage: python benchmarks/latency.py DATA_FOLDER [URL]
It makes tasks whose ids start with `latency-benchmark-`, and deletes them afterwards.
"""

import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import httpx

from memiml_training.classification.benchmarks import banking
from memiml_training.datasets.personachat import valid_half
from memiml_training.datasets.reviews import arsc_test_tasks


def report(name: str, work: Callable[[Any], object], inputs: Iterable[Any]) -> None:
    seconds = []
    for item in inputs:
        started = time.perf_counter()
        work(item)
        seconds.append(time.perf_counter() - started)
    print(f"{name:60} {1000 * median(seconds):8.1f} ms, the median of {len(seconds)}", flush=True)


def main(data: str, url: str = "http://127.0.0.1:8000") -> None:
    reviews, (intents,) = arsc_test_tasks(Path(data) / "arsc"), banking(10, Path(data), "test")
    speakers = list(enumerate(valid_half(Path(data) / "personachat", "report")[:8]))
    short = [text for text, _ in intents.queries[::6]]
    made: set[str] = set()
    with httpx.Client(base_url=url, timeout=600) as client, ThreadPoolExecutor(32) as pool:

        def post(task: object, route: str, **body: object) -> None:
            made.add(path := f"/tasks/latency-benchmark-{task}")
            client.post(f"{path}/{route}", json=body).raise_for_status()

        def first_label(task: Any) -> None:
            post(task.name, "support", examples=[{"text": text, "label": label} for text, label in task.support])
            post(task.name, "predict", text=task.queries[0][0])

        def label(text: str) -> None:
            post(intents.name, "predict", text=text)

        def teach_voice(speaker: Any) -> None:
            post(speaker[0], "support", examples=[dialogue.model_dump() for dialogue in speaker[1].dialogues[1:6]])

        def reply(speaker: Any) -> None:
            post(speaker[0], "predict", messages=[m.model_dump() for m in speaker[1].dialogues[0].messages[:3]])

        report("From posting 10 ARSC reviews to the first label", first_label, reviews)
        report("From posting 770 BANKING77 examples to the first label", first_label, [intents])
        report("One short text, 77 labels", label, short[:100])
        report("500 of those from 32 clients", lambda texts: list(pool.map(label, texts)), [short[:500]])
        report("500 of those in one request", lambda texts: post(intents.name, "predict", texts=texts), [short[:500]])
        report("Posting 5 dialogues", teach_voice, speakers)
        report("One reply", reply, speakers)
        report("8 replies to 8 users at once", lambda batch: list(pool.map(reply, batch)), [speakers])
        for path in made:
            client.delete(path).raise_for_status()


if __name__ == "__main__":
    main(*sys.argv[1:])
