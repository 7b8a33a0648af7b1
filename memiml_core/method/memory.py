"""A task's memory (Section 4.1): key-value slots, written for diversity and read by exact search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from memiml_core.method.diversity import select_slots
from memiml_core.method.search import index_of
from memiml_core.types.steps import Steps


class Slot(NamedTuple):
    """Where a slot came from."""

    id: str
    text: str
    labels: tuple[str, ...] = ()
    cue: str = ""
    """The message that a dialogue's line answered."""


@dataclass(frozen=True)
class Neighbours:
    """Each query's nearest slots, nearest first."""

    rows: Tensor
    """[queries, N]"""
    squared_distances: Tensor
    """[queries, N]"""


class Memory:
    """Row i of `keys` and of each of `columns` belongs to `slots[i]`."""

    def __init__(self, slots: Sequence[Slot], keys: Tensor, **columns: Tensor) -> None:
        self.slots, self.keys, self.columns = tuple(slots), keys, columns
        self._search = index_of(keys)

    @classmethod
    def write(
        cls, capacity: int, slots: Sequence[Slot], keys: Tensor, pinned: Sequence[int] = (), **columns: Tensor
    ) -> Steps["Memory"]:
        """A memory of at most `capacity` of the candidates: the `pinned` rows, then the most diverse."""
        order = list(dict.fromkeys([*pinned, *range(len(slots))]))
        chosen = yield from select_slots(keys.detach()[order], capacity, len(set(pinned)))
        rows = sorted(order[i] for i in chosen)
        return cls([slots[row] for row in rows], keys[rows], **{name: c[rows] for name, c in columns.items()})

    def read(self, queries: Tensor, neighbours: int, among: range | None = None) -> Neighbours:
        """The nearest slots by Euclidean distance, of all the rows or `among` some."""
        search = self._search if among is None else index_of(self.keys[among.start : among.stop])
        among = range(len(self.slots)) if among is None else among
        # Asked for more rows than it has, FAISS pads with -1, which would index the last slot.
        if not (count := min(neighbours, len(among))):
            return Neighbours(queries[:, :0].long(), queries[:, :0])
        distances, rows = search(queries, count)
        return Neighbours(rows + among.start, distances)
