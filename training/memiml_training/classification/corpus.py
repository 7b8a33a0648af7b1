"""The labelled texts that a stage of a recipe names."""

import random
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from memiml_core.types.errors import InvalidInputError
from memiml_training.classification.episodes import Episode, TaskSet
from memiml_training.classification.hints import with_hints
from memiml_training.datasets import opinions, own_tasks, requests, reviews, short_texts
from memiml_training.datasets.keywords import keyword_splits
from memiml_training.datasets.labelled import Splits
from memiml_training.engine.recipe import Hints, Source

_VALIDATION_PER_LABEL = 60
_READERS: dict[str, Callable[[Path, Collection[str]], Splits]] = {
    "arsc": reviews.read_arsc,
    "arsc_levels": reviews.read_arsc_levels,
    "arsc_domains": reviews.read_arsc_domains,
    "fdu_mtl": reviews.read_fdu_mtl,
    "fdu_domains": reviews.read_fdu_domains,
    "fdu_opinions": reviews.read_fdu_opinions,
    "intents": lambda folder, _: short_texts.read_intents(folder),
    "intent_pairs": lambda folder, _: short_texts.read_intent_pairs(folder),
    "huffpost": lambda folder, _: short_texts.read_huffpost(folder),
    "goemotions": lambda folder, _: short_texts.read_goemotions(folder, multilabel=False),
    "goemotions_multilabel": lambda folder, _: short_texts.read_goemotions(folder, multilabel=True),
    "vader": lambda folder, _: opinions.read_vader(folder),
    "umsab": lambda folder, _: opinions.read_umsab(folder),
    "sgd": lambda folder, _: requests.read_sgd_intents(folder),
    "nlupp_hotels": lambda folder, _: requests.read_nlupp_hotels(folder),
    "tasks": lambda path, _: own_tasks.labelled_splits(path, "classification"),
    "multilabel_tasks": lambda path, _: own_tasks.labelled_splits(path, "multilabel"),
}


class Corpus:
    def __init__(
        self, sources: Sequence[Source], data: Path, held_out: Collection[str], hints: Hints | None = None
    ) -> None:
        self.hints = hints
        self.train: list[TaskSet] = []
        self.valid: list[TaskSet] = []
        for source in sources:
            splits = _READERS[source.format](data / source.path, set(held_out) - set(source.domains))
            if source.domains:
                splits = Splits([task for task in splits.train if task.name.split(".")[0] in source.domains], [])
            if source.words:
                splits = Splits([task.shortened(source.words) for task in splits.train], [])
            if source.keywords:
                splits = keyword_splits(splits)
            if (valid := TaskSet(source, splits.valid, _VALIDATION_PER_LABEL)).tasks:
                self.valid.append(valid)
            if source.weight:
                self.train.append(TaskSet(source, splits.train, source.per_label))
                if not self.train[-1].tasks:
                    raise InvalidInputError(
                        f"{data / source.path} holds no {source.format} task with two labels of more than "
                        f"{source.shots[0]} texts. Add examples, or check the recipe's `path` and `shots`."
                    )
        if not self.train:
            raise InvalidInputError("Every source has weight 0, so there is nothing to train on.")

    def episode(self, rng: random.Random, queries: int) -> Episode:
        (tasks,) = rng.choices(self.train, [tasks.source.weight for tasks in self.train])
        return self.episode_of(tasks, rng, queries)

    def episode_of(self, tasks: TaskSet, rng: random.Random, queries: int) -> Episode:
        episode = tasks.episode(rng, queries)
        if not self.hints:
            return episode
        others = [other for other in self.train if other.source.path != tasks.source.path]
        by_label = rng.choice(rng.choice(others).tasks).texts.values() if others else ()
        return with_hints(episode, self.hints, rng, [text for texts in by_label for text in texts])

    def validation_episodes(self, count: int) -> dict[str, list[Episode]]:
        """The same episodes of each source every time."""
        episodes = {}
        for tasks in self.valid:
            source, rng = tasks.source, random.Random(0)
            name = Path(source.path).name if source.format == "intents" else source.format
            episodes[name + "-broad" * source.broad] = [self.episode_of(tasks, rng, queries=64) for _ in range(count)]
        return episodes


def texts_of(task_sets: Sequence[TaskSet]) -> list[str]:
    return sorted({text for tasks in task_sets for text in tasks.texts()})
