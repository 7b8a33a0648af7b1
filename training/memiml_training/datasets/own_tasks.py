"""A team's own tasks, from an export or a plain JSON Lines file. Some are held out, to compare bundles on."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memiml_core.runtime.task_files import WholeTask, read_tasks
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Dialogue, Example, Fact, Kind, Labelled, MultiLabelled
from memiml_training.datasets.dialogues.speakers import Speaker, in_order
from memiml_training.datasets.labelled import Splits, Task

_ONE_IN, _FOLDS = 5, 4


class Held(NamedTuple):
    train: list[WholeTask]
    held_out: list[WholeTask]


def split_tasks(path: Path, kinds: Sequence[Kind]) -> Held:
    """Holds out a fifth of each kind's tasks; with fewer than five, half of each task's examples."""
    held, everything = Held([], []), read_tasks(path)
    for kind in kinds:
        tasks = [task for task in everything if task.kind == kind and len(task.examples) > 1]
        tasks.sort(key=lambda task: hashlib.sha256(task.task.encode()).digest())
        if count := len(tasks) // _ONE_IN:
            held.held_out.extend(tasks[:count])
            held.train.extend(tasks[count:])
        else:
            for task in tasks:
                for part, examples in zip(held, halves(task), strict=True):
                    part.append(task.model_copy(update={"examples": examples}))
    if not held.train:
        raise InvalidInputError(f"{path} has no {' or '.join(kinds)} task with two examples or more.")
    return held


def halves(task: WholeTask) -> tuple[list[Example], list[Example]]:
    """Each label's examples are dealt out in turn, in the order of their hashes."""
    ordered = sorted(task.examples, key=lambda example: (example.label_set, example.digest))
    return ordered[::2], ordered[1::2]


def labelled_splits(path: Path, kind: Kind) -> Splits:
    def by_label(task: WholeTask) -> Task:
        texts = (e for e in task.examples if isinstance(e, Labelled | MultiLabelled))
        return Task.from_rows(task.task, ((example.text, label) for example in texts for label in example.label_set))

    train, held_out = split_tasks(path, [kind])
    return Splits(list(map(by_label, train)), list(map(by_label, held_out)))


def own_speakers(path: Path) -> tuple[list[Speaker], list[Speaker]]:
    """Speakers to train on and to hold out. Each needs one dialogue to predict, and another to predict it from."""

    def speakers(tasks: Sequence[WholeTask]) -> list[Speaker]:
        found = []
        for task in tasks:
            said = sorted((e for e in task.examples if isinstance(e, Dialogue | Fact)), key=lambda e: e.seconds)
            dialogues = [example for example in said if isinstance(example, Dialogue)]
            for fold in range(min(_FOLDS, len(dialogues)) if len(dialogues) >= 2 else 0):
                new = dialogues[fold::_FOLDS]
                left_out = set(map(id, new))
                found.append(Speaker(task.task, in_order(e for e in said if id(e) not in left_out), new))
        return found

    train, held_out = map(speakers, split_tasks(path, ["dialogue"]))
    if not (train and held_out):
        raise InvalidInputError(f"{path} needs five speakers with two dialogues each, or one with four.")
    return train, held_out
