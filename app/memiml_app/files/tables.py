"""A table in a file: a header, and the rows below it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from memiml_app.files.grids.base import Grid, Row
from memiml_app.files.sources import Source
from memiml_core.tables.columns import Column, as_text
from memiml_core.tables.remarks import UnclearError
from memiml_core.types.errors import InvalidInputError

_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|sum|count|summe|gesamt|insgesamt|totale|totaal|итого|всего|合計|合计)"
    r"( (rows|records|items|reviews|responses))?(?P<figure>:? ?\d[\d.,]*( \w{1,12})?)?:?",
    re.IGNORECASE,
)
_END_OF_CODE = ["```"]
"""A table that was copied from Markdown ends with this."""
_FIGURE = re.compile(r"[-+€$£]? ?\d[\d., ]*[%€$£]?|=.*")


@dataclass(frozen=True)
class Table:
    source: Source
    grid: Grid
    header: list[str]
    skip: int
    """The header's row, counted from 1. It is 0 if the file has none, and the columns are then "column 1" and so on."""
    guessed_text_at: int | None = None
    """The texts' column, where no heading says which it is."""
    title_rows: int = 0
    """In a table with no header, the rows above its first."""
    notes: list[str] = field(default_factory=list, compare=False)
    """What was left out. Reading the rows to their end may add one."""

    @property
    def start(self) -> int:
        """How many rows of the grid come before the table's own."""
        return self.skip or self.title_rows

    def column(self, wanted: Column) -> int | None:
        """An option may also give a column's number, counted from 1."""
        found = wanted.find(self.header)
        if wanted.named and not found:
            numbers = [str(number) for number in range(1, len(self.header) + 1)]
            if wanted.named not in numbers:
                cause = f"There is no column {wanted.named!r} among {self.names}."
                raise UnclearError(cause, wanted.option, "Check {flag}.", self.headings)
            return numbers.index(wanted.named)
        return self.only(found, wanted)

    def only(self, found: Sequence[int], wanted: Column) -> int | None:
        if len(found) > 1:
            fitting = [self.header[number] for number in found]
            cause = f"The columns {' and '.join(repr(name[:40]) for name in fitting[:5])} both fit."
            raise UnclearError(cause, wanted.option, "Name one with {flag}, or rename the other.", fitting)
        return found[0] if found else None

    def text_at(self, wanted: Column) -> int:
        found = self.column(wanted)
        if (found := self.guessed_text_at if found is None else found) is None:
            raise self.lacks(wanted, "text")
        return found

    def lacks(self, wanted: Column, content: str, more_advice: str = "") -> UnclearError:
        cause = f"None of the columns {self.names} holds the {content}."
        return UnclearError(cause, wanted.option, f"Name it with {{flag}}. {more_advice}", self.headings)

    @property
    def headings(self) -> list[str]:
        return list(filter(None, self.header))

    @property
    def names(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.headings[:20])

    def rows(self) -> Iterator[Row]:
        return (row for _, row in self.numbered_rows())

    def numbered_rows(self) -> Iterator[tuple[int, Row]]:
        """The rows that are not blank, each as wide as the header, with its number in the grid."""
        held = None
        for entry in self._filled_rows():
            if held:
                yield held
            held = entry
        if held and (self.grid.has_fields or not _is_total(held[1].cells)):
            yield held
        elif held and (note := f"Left out {held[1].place}, which is a total.") not in self.notes:
            self.notes.append(note)

    def _filled_rows(self) -> Iterator[tuple[int, Row]]:
        width = len(self.header)
        self.source.check_size(columns=width)
        for number, (place, cells) in enumerate(islice(self.grid.rows(), self.start, None), start=self.start + 1):
            self.source.check_size(rows=number - self.start)
            if self.grid.separator and any(map(as_text, cells[width:])):
                if width > 1:
                    raise InvalidInputError(
                        f"{place}: it has {len(cells)} cells, and the table has {width}. Put quotation marks around a "
                        f"text that holds {self.grid.separator!r}."
                    )
                cells = [self.grid.separator.join(cells)]
            if any(map(as_text, cells)) and not self._repeats_header(cells) and cells != _END_OF_CODE:
                yield number, Row(place, [*cells[:width], *[None] * (width - len(cells))])

    def _repeats_header(self, cells: Sequence[Any]) -> bool:
        """As it does where two files were joined."""
        if as_text(cells[0]).removeprefix("\ufeff") != self.header[0]:
            return False
        pairs = zip(cells, self.header, strict=False)
        is_same = all(as_text(cell).removeprefix("\ufeff") == name for cell, name in pairs)
        return is_same and not any(self.header[len(cells) :])


def _is_total(cells: Sequence[Any]) -> bool:
    """A word such as "Total", and otherwise only figures."""
    first, *others = filter(None, map(as_text, cells))
    word = _TOTAL.fullmatch(first)
    return bool(word and (len(cells) > 1 or word["figure"]) and all(map(_FIGURE.fullmatch, others)))
