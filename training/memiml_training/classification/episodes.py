"""Draws classification episodes from one split of one source."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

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
    label_weights: dict[str, float]
    """How much each label's queries count in the loss."""
    spare: list[list[str]] = field(default_factory=list)
    """Each label's texts that are neither examples nor queries."""
    descriptions: dict[str, str] = field(default_factory=dict)
    meanings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The name that the model is given for a label, and its description if it is given one."""
    pile: list[str] = field(default_factory=list)

    def texts(self) -> list[str]:
        return [*self.support, *self.queries, *self.pile, *(text for texts in self.meanings.values() for text in texts)]


class TaskSet:
    def __init__(self, source: Source, tasks: Sequence[Task], per_label: int | None) -> None:
        """Keeps the labels with enough texts for an episode, and at most `per_label` texts of each."""
        self.source = source
        self._tasks: list[tuple[Task, Task]] = []
        self._labels_of: dict[tuple[str, str], set[str]] = defaultdict(set)
        rng = random.Random(0)
        for task in tasks:
            texts = {
                label: rng.sample(label_texts, min(len(label_texts), per_label or len(label_texts)))
                for label, label_texts in task.texts.items()
                if len(label_texts) > source.shots[0]
            }
            if len(texts) >= 2:
                self._tasks.append((Task(task.name, texts, task.descriptions), task))
            for label, label_texts in task.texts.items() if source.multilabel else ():
                for text in label_texts:
                    self._labels_of[task.name, text].add(label)

    @property
    def tasks(self) -> list[Task]:
        return [kept for kept, _ in self._tasks]

    def texts(self) -> list[str]:
        return [text for task in self.tasks for label_texts in task.texts.values() for text in label_texts]

    def episode(self, rng: random.Random, queries: int) -> Episode:
        """A support set of the source's shape, and about `queries` other texts, as many of each label."""
        source = self.source
        ((task, full_task),) = rng.choices(self._tasks, [len(task) for task in self.tasks])
        ways = min(len(task.texts), log_uniform(rng, *source.ways))
        shots = log_uniform(rng, *source.shots)
        uneven = bool(source.uneven) and rng.random() < source.uneven
        labels = rng.sample(list(task.texts), ways)
        support: Sample = {}
        held_out: Sample = {}
        for label in labels:
            label_shots = log_uniform(rng, 1, 2 * shots) if uneven else shots
            drawn = rng.sample(task.texts[label], min(len(task.texts[label]), label_shots + -(-queries // ways)))
            cut = min(label_shots, len(drawn) - (queries > 0))
            support |= dict.fromkeys(drawn[:cut], (label,))
            held_out |= dict.fromkeys(drawn[cut:], (label,))
        spare = [
            [text for text in task.texts[label] if text not in support and text not in held_out] for label in labels
        ]
        if source.multilabel:
            support, held_out = self._with_all_labels(rng, task, labels, support, held_out)
            return Episode("multilabel", support, held_out, {}, spare, task.descriptions)
        if source.broad:
            count = rng.randint(2, max(2, min(8, ways // 3)))
            merged: Sample = {label: (str(number % count),) for number, label in enumerate(labels)}
            support, held_out = (
                {text: merged[text_labels[0]] for text, text_labels in s.items()} for s in (support, held_out)
            )
        if source.joined:
            kept = labels[: max(2, round(ways * (1 - rng.uniform(0, source.joined))))]
            hosts: Sample = {label: (label if label in kept else rng.choice(kept),) for label in labels}
            support, held_out = ({text: hosts[each[0]] for text, each in s.items()} for s in (support, held_out))
        label_weights = {label: len(full_task.texts[label]) ** source.natural for label in labels}
        held_out = {text: text_labels for text, text_labels in held_out.items() if text not in support}
        return Episode("classification", support, held_out, label_weights, spare, task.descriptions)

    def _with_all_labels(
        self, rng: random.Random, task: Task, labels: list[str], support: Sample, queries: Sample
    ) -> tuple[Sample, Sample]:
        """Gives each text all of its labels among `labels`, and adds random texts, which may have none of them."""
        texts_by_label = list(task.texts.values())
        taught = [
            *support,
            *(rng.choice(rng.choice(texts_by_label)) for _ in range(rng.choice([0, len(support) // 4]))),
        ]
        asked = [*queries, *(rng.choice(rng.choice(texts_by_label)) for _ in range(len(queries) // 4))]
        support = {text: tuple(sorted(self._labels_of[task.name, text].intersection(labels))) for text in taught}
        queries = {
            text: tuple(self._labels_of[task.name, text].intersection(labels)) for text in asked if text not in support
        }
        return support, queries


def log_uniform(rng: random.Random, low: int, high: int) -> int:
    return min(high, int(low * ((high + 1) / low) ** rng.random()))
