"""The texts that the benchmarks send: public test data, drawn with a fixed seed."""

import random
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from memiml_training.classification.benchmarks import banking
from memiml_training.datasets import short_texts
from memiml_training.datasets.dialogues.personachat import read_personas
from memiml_training.datasets.labelled import Row
from memiml_training.datasets.reviews import arsc_test_tasks


class Workloads:
    def __init__(self, data: Path) -> None:
        self._data, self._rng = data, random.Random(0)
        self.arsc = arsc_test_tasks(data / "arsc")
        (self.banking,) = banking(10, data, "test")
        self.speakers = [
            speaker for speaker in read_personas(data / "personachat", "valid")[1::2] if len(speaker.dialogues) > 5
        ]

    def short_texts(self, count: int) -> list[str]:
        return [text for text, _ in self._rng.choices(self.banking.queries, k=count)]

    def reviews(self, count: int) -> list[str]:
        return self._rng.sample(sorted({text for task in self.arsc for text, _ in task.queries}), count)

    def small_task(self, examples: int | None = None) -> list[Row]:
        """Two to five intents, with five examples each or with `examples` in all."""
        labels = self._rng.sample(sorted(self._by_label), self._rng.randint(2, 5))
        rows = [(self._by_label[label][shot], label) for shot in range(5) for label in labels]
        return rows[:examples]

    def intents(self, count: int) -> list[Row]:
        rows = dict(short_texts.intent_rows(self._data / "intents/CLINC150/train"))
        return self._rng.sample(sorted(rows.items()), count)

    @cached_property
    def _by_label(self) -> dict[str, list[str]]:
        texts = defaultdict(list)
        for text, label in self.banking.support:
            texts[label].append(text)
        return texts
