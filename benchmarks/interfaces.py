"""Start-up, the command line, the Python API and a meta-training step. Usage: interfaces.py DATA_FOLDER"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import uvloop
from driving import MEMIML, memiml, row
from workloads import Workloads

from memiml_core import load_bundle


def report(name: str, work: Callable[[], object]) -> None:
    started = time.perf_counter()
    work()
    row(name, f"{time.perf_counter() - started:.3g} s")


async def command_line(texts: Workloads, folder: Path) -> None:
    for name, rows in (
        ("taught", texts.banking.support[:30]),
        ("asked", [(f"{t} {n}", "") for n, t in enumerate(texts.short_texts(20_000))]),
    ):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    async with memiml() as server:
        row("`memiml serve`, until ready", f"{server.start_seconds:.3g} s")

        def command(*arguments: object) -> Callable[[], object]:
            return lambda: subprocess.run(
                [MEMIML, *map(str, arguments), "--url", server.url], check=True, capture_output=True
            )

        report("`memiml teach`, 30 rows", command("teach", "t", folder / "taught.csv"))
        report("`memiml predict`, one text", command("predict", "t", "Where is my card?"))
        report(
            "`memiml predict`, 20,000 short rows",
            command("predict", "t", "-i", folder / "asked.csv", "-o", folder / "out.csv"),
        )


def python_api(texts: Workloads) -> None:
    report('`load_bundle("classifier")`', lambda: load_bundle("classifier"))
    model, examples = (
        load_bundle("classifier"),
        [{"text": text, "label": label} for text, label in texts.small_task(10)],
    )
    state = model.adapt(examples)
    model.predict(state, ["Hello"])
    report("`adapt`, 10 short texts", lambda: model.adapt(examples))
    for count in (1, 1000):
        report(f"`predict`, {count:,} short", lambda count=count: model.predict(state, texts.short_texts(count)))


def meta_training(texts: Workloads, folder: Path) -> None:
    """A step's time is the difference between two runs of different lengths."""
    from memiml_training.engine.ranks import joined
    from memiml_training.engine.stages import Run
    from memiml_training.fit import fit
    from memiml_training.own_recipe import recipe_for

    supports = {
        "classifier": [[{"text": text, "label": label} for text, label in texts.small_task()] for _ in range(5)],
        "dialogue": [[dialogue.model_dump() for dialogue in speaker.dialogues] for speaker in texts.speakers[:5]],
    }
    for (name, tasks), steps in zip(supports.items(), (100, 3), strict=True):
        (path := folder / f"{name}.jsonl").write_text(
            "\n".join(json.dumps({"task": str(n), "examples": rows}) for n, rows in enumerate(tasks))
        )
        recipe, seconds = recipe_for(path, name), []
        for count in (1, 1 + steps):
            meta, started = recipe.meta.model_copy(update={"steps": count, "validate_every": 1000}), time.perf_counter()
            with joined("auto") as device:
                fit(
                    recipe.model_copy(update={"meta": meta}),
                    folder,
                    folder / name,
                    Run(folder / f"{name}{count}", 0, device),
                )
            seconds.append(time.perf_counter() - started)
        row(
            f"A second-order meta step of `{name}`, {recipe.meta.batch} episodes",
            f"{(seconds[1] - seconds[0]) / steps:.3g} s",
        )


def main(data: str) -> None:
    texts = Workloads(Path(data))
    row("Work", "Time")
    row("---", "---")
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(command_line(texts, Path(folder)))
        python_api(texts)
        meta_training(texts, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
