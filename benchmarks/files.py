"""Reading and writing files, beside the model's time on the same texts.

Usage: files.py [ROWS [CLASSIFIER GENERATOR]]

A table has ROWS rows, 100,000 by default, and the chat export as many messages over ten years. Each file is handled
in a process of its own, at that size and at a tenth of it, so that the two peaks show whether memory stays flat. The
model is timed on 1,000 texts and on 50 dialogues, and scaled. Reading and writing use one core, and are given in CPU
seconds, which other work on the machine hardly moves. The model's seconds are the clock's, with all the cores.
"""

import csv
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

from memiml_app.files.examples import read_examples
from memiml_app.files.labelling import Destinations, FileToLabel
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import Source
from memiml_core import load_bundle
from memiml_core.types import steps
from memiml_core.types.predictions import LabelPrediction

REVIEWS = Path(__file__).parents[1] / "examples" / "reviews.csv"
HEADER = ["order", "day", "price", "country", "review"]
SAMPLED_TEXTS, SAMPLED_DIALOGUES = 1000, 50


def reviews() -> list[dict[str, str]]:
    with REVIEWS.open(newline="") as file:
        return [{"text": row["review"], "label": row["sentiment"]} for row in csv.DictReader(file)]


def texts(count: int) -> list[str]:
    chance, lines = random.Random(0), [review["text"] for review in reviews()]
    return [f"{chance.choice(lines)} {chance.choice(lines)} Order {number}." for number in range(count)]


def make(path: Path, count: int) -> None:
    start, step = datetime(2015, 1, 1), timedelta(days=3652) / count
    rows = [[n, start + n * step, n % 997 / 10, "DE", text] for n, text in enumerate(texts(count))]
    if path.suffix == ".txt":
        path.write_text("".join(f"{row[1]:%d/%m/%Y, %H:%M} - {'AB'[row[0] % 2]}: {row[-1]}\n" for row in rows))
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([HEADER, *rows])
    elif path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(list(map(list, zip(*rows, strict=True))), HEADER), path)
    else:
        import openpyxl

        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for row in (HEADER, *rows):
            sheet.append(row)
        book.save(path)


def handle(path: Path) -> tuple[float, float]:
    """CPU seconds and peak MiB to read a chat, or to read a table and write it back with one made-up answer."""
    started = time.process_time()
    if path.suffix == ".txt":
        read_examples(Source.at(path), ReadOptions(me="B"))
    else:
        answer = LabelPrediction(label="good", confidence=0.9, scores={}, familiarity=1, abstain=False, truncated=False)
        file = FileToLabel(Source.at(path), ReadOptions())
        destinations = Destinations(path.with_stem("labelled"), overwrite=True)
        file.write(((row, answer) for row, *_ in file.texts()), "classification", destinations)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def labelling_seconds(bundle: str, count: int) -> float:
    model, sample = load_bundle(bundle), texts(min(count, SAMPLED_TEXTS))
    state = model.adapt(reviews())
    model.predict(state, sample[:10])
    started = time.perf_counter()
    model.predict(state, sample)
    return (time.perf_counter() - started) * count / len(sample)


def teaching_seconds(bundle: str, chat: Path) -> float:
    """Only the encoding grows with a log: the language model reads its latest dialogues alone."""
    model, dialogues = load_bundle(bundle), read_examples(Source.at(chat), ReadOptions(me="B")).examples
    steps.run(model.encode_all(dialogues[-1:]))
    started = time.perf_counter()
    steps.run(model.encode_all(sample := dialogues[:SAMPLED_DIALOGUES]))
    return (time.perf_counter() - started) * len(dialogues) / len(sample)


def main(count: int, classifier: str = "classifier", generator: str = "dialogue") -> None:
    print("| File | Reading and writing | Model | Share | Peak memory | At a tenth of the size |\n" + "|---" * 6 + "|")
    spawning = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool:
        labelling = pool.submit(labelling_seconds, classifier, count).result()
        for ending in ("csv", "parquet", "xlsx", "txt"):
            path, measured = Path(folder, f"input.{ending}"), []
            for size in (count // 10, count):
                pool.submit(make, path, size).result()
                measured.append(pool.submit(handle, path).result())
            (_, small_peak), (seconds, peak) = measured
            model = pool.submit(teaching_seconds, generator, path).result() if ending == "txt" else labelling
            figures = f"{seconds:.3g} s | {model:.3g} s | {seconds / model:.1%} | {peak:.0f} MiB | {small_peak:.0f} MiB"
            print(f"| {'WhatsApp' if ending == 'txt' else ending} | {figures} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000, *sys.argv[2:])
