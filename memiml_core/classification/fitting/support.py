"""A classification task's support set, as tensors."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from memiml_core.method.memory import Slot
from memiml_core.runtime.state import Memo
from memiml_core.types.examples import Kind
from memiml_core.types.steps import Steps

T = TypeVar("T")


class Meaning(NamedTuple):
    """What a label's name and description say."""

    slot: Slot
    """Stands for the label in the memory, if it has no example."""
    words: str
    key: Tensor
    is_described: bool


class Names(NamedTuple):
    """The labels' meanings, as a row for each label. A label without one has zeros."""

    keys: Tensor
    present: Tensor
    described: Tensor


@dataclass(frozen=True)
class Support:
    kind: Kind
    labels: tuple[str, ...]
    slots: Sequence[Slot]
    keys: Tensor
    """[n, d]"""
    targets: Tensor
    """1 where an example has a label, [n, labels]"""
    meanings: Mapping[str, Meaning]
    names: Names
    pile: Tensor
    """The keys of unlabelled texts, [m, d]"""
    memo: Memo | None = None
    """Only a service that follows a task's changes gives one."""

    @classmethod
    def of(
        cls,
        kind: Kind,
        slots: Sequence[Slot],
        keys: Tensor,
        meanings: Mapping[str, Meaning] | None = None,
        pile: Tensor | None = None,
    ) -> "Support":
        """Labels are ordered by name, but no result depends on a label's position."""
        meanings = meanings or {}
        labels = tuple(sorted({label for slot in slots for label in slot.labels} | meanings.keys()))
        names = Names(keys.new_zeros(len(labels), keys.shape[1]), *keys.new_zeros(2, len(labels)))
        for row, label in enumerate(labels):
            if meaning := meanings.get(label):
                names.keys[row], names.present[row], names.described[row] = meaning.key, 1, meaning.is_described
        targets = multi_hot([slot.labels for slot in slots], labels).to(keys)
        return cls(kind, labels, slots, keys, targets, meanings, names, keys[:0] if pile is None else pile)

    @property
    def untaught(self) -> list[int]:
        """The columns of the labels that have no example."""
        columns: list[int] = (self.targets.sum(0) == 0).nonzero()[:, 0].tolist()
        return columns

    def with_names_as_examples(self) -> "Support":
        """Adds one example for each label that has none: its meaning."""
        added = [self.meanings[self.labels[column]] for column in self.untaught]
        slots = [*self.slots, *(meaning.slot for meaning in added)]
        return self.of(self.kind, slots, torch.cat([self.keys, self.names.keys[self.untaught]])) if added else self

    def only(self, rows: list[int]) -> "Support":
        index = torch.tensor(rows, dtype=torch.long, device=self.keys.device)
        slots = [self.slots[row] for row in rows]
        return replace(self, slots=slots, keys=self.keys[index], targets=self.targets[index])

    def reuse(self, stage: str, steps: Steps[T]) -> Steps[T]:
        """The result of `steps`, which must follow from this support alone.

        Most changes to a large task leave the sample that it is fitted to as it was. The last result then stands.
        """
        if self.memo is None:
            return steps
        digest = hashlib.sha256()
        for part in (getattr(self, field.name) for field in fields(self) if field.name != "memo"):
            if isinstance(part, Tensor | Names):
                for tensor in [part] if isinstance(part, Tensor) else part:
                    digest.update(repr(tensor.shape).encode())
                    digest.update(tensor.cpu().contiguous().numpy().data)
            else:
                # A meaning's key is among `names`.
                plain = [meaning._replace(key=None) for meaning in part.values()] if isinstance(part, Mapping) else part
                digest.update(ascii(plain).encode())
        return self.memo.reuse(stage, digest.digest(), steps)

    def balanced_rows(self, budget: int) -> list[int]:
        """At most `budget` rows, taken from each label in turn so that rare ones are all kept."""
        if len(self.slots) <= budget:
            return list(range(len(self.slots)))
        rank = torch.where(self.targets > 0, self.targets.cumsum(0), torch.inf).amin(1)
        unlabelled = rank.isinf()
        rank[unlabelled] = unlabelled.cumsum(0)[unlabelled].to(rank)
        return sorted(rank.argsort(stable=True)[:budget].tolist())


def multi_hot(rows: Sequence[Sequence[str]], labels: Sequence[str]) -> Tensor:
    """[rows, labels]. Names that are not among `labels` are ignored."""
    column = {label: index for index, label in enumerate(labels)}
    targets = torch.zeros(len(rows), len(labels))
    pairs = [(row, column[label]) for row, row_labels in enumerate(rows) for label in row_labels if label in column]
    targets[[row for row, _ in pairs], [index for _, index in pairs]] = 1
    return targets


def class_means(points: Tensor, targets: Tensor) -> Tensor:
    return targets.T @ points / targets.sum(0).clamp(min=1)[:, None]
