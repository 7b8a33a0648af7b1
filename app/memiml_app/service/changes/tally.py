"""The counts in a task's record. Each is a sum over the examples, so the order of writes cannot change it."""

from collections import Counter
from typing import Any

from memiml_app.store.base import Record
from memiml_core.classification.task_language import is_foreign
from memiml_core.types.examples import Declaration, Example, Unlabelled


class Tally:
    def __init__(self, record: Record) -> None:
        self.total, self._unlabelled, self._foreign = record.total, record.unlabelled, record.foreign
        self._taught, self._declared = Counter(record.labels), Counter(record.declared)

    def add(self, example: Example, times: int = 1) -> None:
        counts = self._declared if isinstance(example, Declaration) else self._taught
        counts.update(dict.fromkeys(example.label_set, times))
        self.total += times
        self._unlabelled += times * isinstance(example, Unlabelled)
        self._foreign += times * is_foreign(example)

    def remove(self, example: Example) -> None:
        self.add(example, -1)

    @property
    def labels(self) -> list[str]:
        return sorted(self._taught + self._declared)

    @property
    def fields(self) -> dict[str, Any]:
        return {
            "total": self.total,
            "labels": {label: self._taught[label] for label in self.labels},
            "declared": dict(sorted((+self._declared).items())),
            "unlabelled": self._unlabelled,
            "foreign": max(0, self._foreign),
        }


def emptied(record: Record) -> Record:
    return record.model_copy(update=Tally(Record(kind=record.kind)).fields)
