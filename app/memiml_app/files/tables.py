"""A table in a file: a header, and the rows below it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from memiml_app.files.grids.base import Grid, Row
from memiml_app.files.sources import Source
from memiml_core.tables.columns import Column, as_text
from memiml_core.tables.remarks import UnclearError
from memiml_core.types.errors import InvalidInputError


@dataclass(frozen=True)
class Table:
    source: Source
    grid: Grid
    header: list[str]
    skip: int
    """The header's row, counted from 1. It is 0 if the file has none, and the columns are then "column 1" and so on."""
    guessed_text_at: int | None = None
    """The texts' column, where no heading says which it is."""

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
        width = len(self.header)
        self.source.check_size(columns=width)
        for number, (place, cells) in enumerate(islice(self.grid.rows(), self.skip, None), start=self.skip + 1):
            self.source.check_size(rows=number - self.skip)
            if self.grid.separator and any(map(as_text, cells[width:])):
                if width > 1:
                    raise InvalidInputError(
                        f"{place}: it has {len(cells)} cells, and the table has {width}. Put quotation marks around a "
                        f"text that holds {self.grid.separator!r}."
                    )
                cells = [self.grid.separator.join(cells)]
            if any(map(as_text, cells)) and not self._repeats_header(cells):
                yield number, Row(place, [*cells[:width], *[None] * (width - len(cells))])

    def _repeats_header(self, cells: Sequence[Any]) -> bool:
        """As it does where two files were joined."""
        pairs = zip(cells, self.header, strict=False)
        is_same = all(as_text(cell).removeprefix("\ufeff") == name for cell, name in pairs)
        return is_same and not any(self.header[len(cells) :])
