"""A task's examples in memory between writes, so that a write reads and parses only what it changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from memiml_app.store.base import Change, Record, Stored
from memiml_core.runtime.learner import Features, Learner
from memiml_core.runtime.state import Memo
from memiml_core.types.examples import EXAMPLE, Example
from memiml_core.types.steps import Steps

_ROW_BYTES = 2500


class Row:
    """One example. The revisions that hold it share this object, which the model thread fills in."""

    __slots__ = ("blob", "example", "features", "is_saved", "json", "nbytes")

    def __init__(self, stored: Stored) -> None:
        self.json, self.blob = stored
        self.nbytes = _ROW_BYTES + 4 * len(self.json) + 2 * len(self.blob or b"")
        """About how much memory it takes once it is parsed."""
        self.example: Example | None = None
        self.features: Features | None = None
        self.is_saved = True
        """Whether the store has the features. Until it does, `blob` is what to save."""

    def parse(self) -> Steps[Example]:
        """Sets `example`. A dialogue can take many megabytes, so each stage of that is a step."""
        if self.example is None:
            fields = from_json(self.json, cache_strings="keys")
            yield None
            example = EXAMPLE.validate_python(fields)
            yield from example.work_out_digest()
            self.example = self.example or example
        return self.example

    def set_features(self, features: Features, blob: bytes) -> None:
        self.features, self.blob, self.is_saved = features, blob, False
        self.nbytes = _ROW_BYTES + 4 * len(self.json) + 2 * len(blob)

    def mark_saved(self, blob: bytes) -> None:
        if self.blob is blob:
            self.blob, self.is_saved = None, True


@dataclass(frozen=True)
class WorkingSet:
    """All of one revision's examples, with the features that one model gives them."""

    record: Record
    learner: Learner[Any]
    rows: Mapping[str, Row]
    memo: Memo = field(default_factory=Memo)

    @classmethod
    def of(cls, record: Record, learner: Learner[Any], examples: Mapping[str, Stored]) -> "WorkingSet":
        return cls(record, learner, {id: Row(stored) for id, stored in examples.items()})

    @property
    def nbytes(self) -> int:
        return sum(row.nbytes for row in self.rows.values()) + self.memo.nbytes

    def after(self, change: Change) -> "WorkingSet":
        rows, memo = dict(self.rows), self.memo
        if change.delete or not rows.keys().isdisjoint(change.put):
            memo = Memo()  # What was fitted to an erased example goes with it.
        for id in change.delete:
            rows.pop(id, None)
        rows.update((id, Row(stored)) for id, stored in change.put.items())
        return WorkingSet(change.record, self.learner, rows, memo)
