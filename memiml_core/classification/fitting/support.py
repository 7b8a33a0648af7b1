"""A classification task's support set, as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from memiml_core.method.memory import Slot
from memiml_core.types.examples import Kind


@dataclass(frozen=True)
class Support:
    kind: Kind
    labels: tuple[str, ...]
    slots: Sequence[Slot]
    keys: Tensor
    """[n, d]"""
    targets: Tensor
    """1 where an example has a label, [n, labels]"""

    @classmethod
    def of(cls, kind: Kind, slots: Sequence[Slot], keys: Tensor) -> "Support":
        """Labels are ordered by name, but no result depends on a label's position."""
        labels = tuple(sorted({label for slot in slots for label in slot.labels}))
        return cls(kind, labels, slots, keys, multi_hot([slot.labels for slot in slots], labels).to(keys))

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
