"""Draws classification episodes from one split of one source."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from memiml_core.types.examples import Kind
from memiml_training.datasets.labelled import Task
from memiml_training.engine.recipe import Source

Sample = dict[str, tuple[str, ...]]
"""Texts and their labels."""


@dataclass(frozen=True)
class Episode:
    kind: Kind
    support: Sample
    queries: Sample
    shares: dict[str, float]
    """How much each label's queries count in the loss."""


class TaskSet:
    def __init__(self, source: Source, tasks: Sequence[Task], per_label: int | None) -> None:
        """Keeps the labels with enough texts for an episode, and at most `per_label` texts of each."""
        self.source = source
        self._tasks: list[tuple[Task, Task]] = []
        self._labels_of: dict[tuple[str, str], set[str]] = defaultdict(set)
        rng = random.Random(0)
        for task in tasks:
            texts = {
                label: rng.sample(own, min(len(own), per_label or len(own)))
                for label, own in task.texts.items()
                if len(own) > source.shots[0]
            }
            if len(texts) >= 2:
                self._tasks.append((Task(task.name, texts), task))
            for label, own in task.texts.items() if source.multilabel else ():
                for text in own:
                    self._labels_of[task.name, text].add(label)

    @property
    def tasks(self) -> list[Task]:
        return [kept for kept, _ in self._tasks]

    def texts(self) -> list[str]:
        return [text for task in self.tasks for own in task.texts.values() for text in own]

    def episode(self, rng: random.Random, queries: int) -> Episode:
        """A support set of the source's shape, and about `queries` other texts, as many of each label."""
        source = self.source
        ((task, whole),) = rng.choices(self._tasks, [len(task) for task in self.tasks])
        ways = min(len(task.texts), _log_uniform(rng, *source.ways))
        shots = _log_uniform(rng, *source.shots)
        uneven = bool(source.uneven) and rng.random() < source.uneven
        labels = rng.sample(list(task.texts), ways)
        support: Sample = {}
        held_out: Sample = {}
        for label in labels:
            own = _log_uniform(rng, 1, 2 * shots) if uneven else shots
            drawn = rng.sample(task.texts[label], min(len(task.texts[label]), own + -(-queries // ways)))
            cut = min(own, len(drawn) - (queries > 0))
            support |= dict.fromkeys(drawn[:cut], (label,))
            held_out |= dict.fromkeys(drawn[cut:], (label,))
        if source.multilabel:
            return self._with_every_label(rng, task, labels, support, held_out)
        if source.broad:
            count = rng.randint(2, max(2, min(8, ways // 3)))
            merged: Sample = {label: (str(number % count),) for number, label in enumerate(labels)}
            support, held_out = ({text: merged[own[0]] for text, own in s.items()} for s in (support, held_out))
        shares = {label: len(whole.texts[label]) ** source.natural for label in labels}
        return Episode("classification", support, {t: x for t, x in held_out.items() if t not in support}, shares)

    def _with_every_label(
        self, rng: random.Random, task: Task, labels: list[str], support: Sample, queries: Sample
    ) -> Episode:
        """Adds texts from outside the episode's labels, which should get none of them."""
        everything = list(task.texts.values())
        taught = [
            *support,
            *(rng.choice(rng.choice(everything)) for _ in range(rng.choice([0, len(support) // 4]))),
        ]
        asked = [*queries, *(rng.choice(rng.choice(everything)) for _ in range(len(queries) // 4))]
        support = {text: tuple(sorted(self._labels_of[task.name, text].intersection(labels))) for text in taught}
        queries = {
            text: tuple(self._labels_of[task.name, text].intersection(labels)) for text in asked if text not in support
        }
        return Episode("multilabel", support, queries, {})


def _log_uniform(rng: random.Random, low: int, high: int) -> int:
    return min(high, int(low * ((high + 1) / low) ** rng.random()))
