"""Balanced accuracy on each of the sets that no model trained on, over three draws of its examples."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from memiml_training.classification.targets.scoring import Labeller, labels_of, score_tasks
from memiml_training.classification.targets.sets import named_sets
from memiml_training.datasets.labelled import BenchmarkTask, Split
from memiml_training.engine.stages import Figures

DRAWS = 3
SPOILED_PILES = ("skewed-pile", "off-subject-pile")


def tasks_by_set(shots: int, extras: Collection[str], data: Path, split: Split) -> dict[str, list[BenchmarkTask]]:
    sets = named_sets(data, split)

    def draw(name: str, seed: int) -> BenchmarkTask:
        task, pile = sets[name].draw(shots, seed), None
        if "skewed-pile" in extras:
            # Every other label keeps one text in nine. Which ones, changes with the draw.
            rare, label_of = set(labels_of(task)[seed % 2 :: 2]), dict(sets[name].pool)
            pile = [text for row, text in enumerate(task.pile) if label_of[text] not in rare or row % 9 == 0]
        if "off-subject-pile" in extras:
            other = sets["huffpost" if name == "banking77" else "banking77"].pool
            pile = task.pile[::2] + [text for text, _ in other[: len(task.pile) // 2]]
        return replace(task, pile=pile or task.pile)

    return {name: [draw(name, seed) for seed in range(DRAWS if shots else 1)] for name in sets}


def score_sets(label: Labeller, shots: int, extras: Collection[str], data: Path, split: Split) -> Figures:
    wanted = {"pile" if extra in SPOILED_PILES else extra for extra in extras}
    tasks = tasks_by_set(shots, extras, data, split)
    return side_by_side({name: score_tasks(label, draws, wanted) for name, draws in tasks.items()})


def side_by_side(by_set: Mapping[str, Figures]) -> Figures:
    """Each set's balanced accuracy, and the means over the sets."""
    means = {name: fmean(figures[name] for figures in by_set.values()) for name in ("balanced", "accuracy", "ECE")}
    worst = {"highest ECE": max(figures["ECE"] for figures in by_set.values())}
    return {name: figures["balanced"] for name, figures in by_set.items()} | means | worst
