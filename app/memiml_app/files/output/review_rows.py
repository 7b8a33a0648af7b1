"""Picks the rows of a labelled file that a person should check, without holding the whole file."""

import heapq
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from memiml_app.files.output.cells import Answered

Choose = Callable[[Sequence[str], int], Sequence[int]]
"""Given texts and a number, the positions of up to that many that are most worth labelling, best first."""

_SAMPLE = 1000


class _Candidate(NamedTuple):
    rank: float
    confidence: float
    row: Answered


class Candidates:
    """For `choose` it keeps an even sample of the texts. The least certain alone would be the oddest."""

    def __init__(self, wanted: int, choose: Choose | None) -> None:
        self._wanted, self._choose = wanted, choose
        self._room = max(_SAMPLE, 2 * wanted) if choose else wanted
        self._kept: dict[str, _Candidate] = {}

    def add(self, text: str, confidence: float, row: Answered) -> None:
        if text not in self._kept or confidence < self._kept[text].confidence:
            self._kept[text] = _Candidate(zlib.crc32(text.encode()) if self._choose else confidence, confidence, row)
        if len(self._kept) > 2 * self._room:
            self._kept = self._best()

    def chosen(self) -> list[Answered]:
        texts, rows = list(kept := self._best()), [candidate.row for candidate in kept.values()]
        return [rows[at] for at in self._choose(texts, self._wanted)] if self._choose and texts else rows

    def _best(self) -> dict[str, _Candidate]:
        return dict(heapq.nsmallest(self._room, self._kept.items(), key=lambda item: item[1].rank))
