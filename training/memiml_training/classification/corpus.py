"""The labelled texts that a recipe names, and the episodes drawn from them."""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from memiml_core.errors import InvalidInputError
from memiml_training.datasets import reviews, short_texts
from memiml_training.datasets.labelled import Splits, Task
from memiml_training.recipe import Source

_READERS: dict[str, Callable[[Path, Collection[str]], Splits]] = {
    "arsc": reviews.read_arsc,
    "arsc_domains": reviews.read_arsc_domains,
    "fdu_mtl": reviews.read_fdu_mtl,
    "intents": lambda folder, _: short_texts.read_intents(folder),
    "huffpost": lambda folder, _: short_texts.read_huffpost(folder),
    "goemotions": lambda folder, _: short_texts.read_goemotions(folder),
}


@dataclass(frozen=True)
class Sample:
    """Texts with their classes, numbered from 0."""

    texts: list[str]
    classes: list[int]

    @classmethod
    def of(cls, by_class: Sequence[Sequence[str]]) -> "Sample":
        pairs = [(text, number) for number, texts in enumerate(by_class) for text in texts]
        return cls([text for text, _ in pairs], [number for _, number in pairs])


@dataclass(frozen=True)
class Episode:
    support: Sample
    queries: Sample


class TaskSet:
    """One split of one source."""

    def __init__(self, source: Source, tasks: Sequence[Task], per_label: int | None = None) -> None:
        """Keeps the labels with enough texts for an episode, and at most `per_label` texts of each."""
        self.source = source
        rng = random.Random(0)
        self.tasks = []
        for task in tasks:
            texts = {
                label: rng.sample(own, min(len(own), per_label or len(own)))
                for label, own in task.texts.items()
                if len(own) > source.shots[0]
            }
            if len(texts) >= 2:
                self.tasks.append(Task(task.name, texts))

    def texts(self) -> list[str]:
        return [text for task in self.tasks for own in task.texts.values() for text in own]

    def episode(self, rng: random.Random, queries: int) -> Episode:
        """A support set of the source's shape, and about `queries` other texts, as many of each label."""
        (task,) = rng.choices(self.tasks, [len(task) for task in self.tasks])
        ways = min(len(task.texts), _log_uniform(rng, *self.source.ways))
        shots = _log_uniform(rng, *self.source.shots)
        support, held_out = [], []
        for own in rng.sample(list(task.texts.values()), ways):
            drawn = rng.sample(own, min(len(own), shots + -(-queries // ways)))
            cut = min(shots, len(drawn) - (queries > 0))
            support.append(drawn[:cut])
            held_out.append(drawn[cut:])
        return Episode(Sample.of(support), Sample.of(held_out))


class Corpus:
    """A stage's sources. Validation sets are capped, so that validating stays quick."""

    def __init__(self, sources: Sequence[Source], data: Path, held_out: Collection[str]) -> None:
        self.train: list[TaskSet] = []
        self.valid: list[TaskSet] = []
        for source in sources:
            splits = _READERS[source.format](data / source.path, held_out)
            self.valid.append(TaskSet(source, splits.valid, per_label=60))
            if source.weight:
                self.train.append(TaskSet(source, splits.train))
                if not self.train[-1].tasks:
                    raise InvalidInputError(
                        f"{data / source.path} holds no {source.format} task with two labels of more than "
                        f"{source.shots[0]} texts. Check the recipe's `path` and `shots`."
                    )
        self.valid = [tasks for tasks in self.valid if tasks.tasks]

    def episode(self, rng: random.Random, queries: int) -> Episode:
        (tasks,) = rng.choices(self.train, [tasks.source.weight for tasks in self.train])
        return tasks.episode(rng, queries)

    def validate(self, score: Callable[[Episode], float], episodes: int = 100) -> dict[str, float]:
        """Each source's mean score over the same validation episodes every time."""
        figures = {}
        for tasks in self.valid:
            rng = random.Random(0)
            scores = [score(tasks.episode(rng, queries=64)) for _ in range(episodes)]
            figures[f"{tasks.source.format}:{Path(tasks.source.path).name}"] = sum(scores) / episodes
        return figures


def _log_uniform(rng: random.Random, low: int, high: int) -> int:
    return min(high, int(low * ((high + 1) / low) ** rng.random()))
