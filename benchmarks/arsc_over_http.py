"""ARSC's 12 test tasks against a running service, with a control that swaps the two label names.

Usage: python benchmarks/arsc_over_http.py DATA_FOLDER [URL]
It makes tasks whose ids start with `arsc-benchmark-`, and deletes them afterwards.
"""

import sys
import time
from pathlib import Path
from statistics import fmean

import httpx

from memiml_training.classification.measures import recalls
from memiml_training.datasets.labelled import Row
from memiml_training.datasets.reviews import arsc_test_tasks

OTHER = {"positive": "negative", "negative": "positive"}
SWAPPED_QUERIES = 50


def answers(client: httpx.Client, task: str, support: list[Row], texts: list[str]) -> list[str]:
    path = f"/tasks/arsc-benchmark-{task}"
    examples = [{"text": text, "label": label} for text, label in support]
    client.post(f"{path}/support", json={"examples": examples}).raise_for_status()
    predictions = client.post(f"{path}/predict", json={"texts": texts}).raise_for_status().json()["predictions"]
    client.delete(path).raise_for_status()
    return [prediction["label"] for prediction in predictions]


def main(data: str, url: str = "http://127.0.0.1:8000") -> None:
    accuracies, balanced, swaps = [], [], []
    started = time.perf_counter()
    with httpx.Client(base_url=url, timeout=600) as client:
        for task in arsc_test_tasks(Path(data) / "arsc"):
            texts, truths = [text for text, _ in task.queries], [label for _, label in task.queries]
            labels = answers(client, task.name, task.support, texts)
            accuracies.append(100 * fmean(map(str.__eq__, labels, truths)))
            balanced.append(100 * fmean(recalls(truths, labels).values()))
            swapped = [(text, OTHER[label]) for text, label in task.support]
            opposite = answers(client, task.name, swapped, texts[:SWAPPED_QUERIES])
            swaps += [OTHER[one] == two for one, two in zip(labels, opposite, strict=False)]
            print(f"{task.name:24} {accuracies[-1]:5.1f} accuracy  {balanced[-1]:5.1f} balanced", flush=True)
    print(f"{'mean':24} {fmean(accuracies):5.2f} accuracy {fmean(balanced):5.2f} balanced")
    print(f"Swapping the label names swapped {sum(swaps)} of {len(swaps)} answers.")
    print(f"{time.perf_counter() - started:.0f} s in all.")


if __name__ == "__main__":
    main(*sys.argv[1:])
