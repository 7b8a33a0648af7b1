"""Finds the table in a file: its separator or sheet, its header, and the columns that matter."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from memiml_app.files.sources import TOO_LARGE, Grid, Row, Source, grids_of
from memiml_core.types.errors import InvalidInputError

_HEADER_WITHIN, _WIDEST = 50, 16_384


class Column(NamedTuple):
    option: str
    """The option that names it."""
    usual: tuple[str, ...]
    """Its usual names, in ranks of `|`-separated ones. Two columns of one rank are ambiguous."""
    named: str | None = None

    def find(self, header: Sequence[str]) -> list[int]:
        if self.named and (exact := [n for n, name in enumerate(header) if name == self.named]):
            return exact
        for rank in [[_folded(self.named)]] if self.named else (names.split("|") for names in self.usual):
            if found := [number for number, name in enumerate(header) if _folded(name) in rank]:
                return found
        return []


TEXT = Column(
    "--text-column",
    (
        "text",
        "review|reviewtext|reviewbody|comment|message|sentence|content|body|utterance|feedback|tweet|query",
        "description|question|input|headline",
    ),
)


@dataclass(frozen=True)
class Table:
    source: Source
    grid: Grid
    header: list[str]
    skip: int

    def column(self, wanted: Column) -> int | None:
        found = wanted.find(self.header)
        if len(found) > 1:
            names = " and ".join(repr(self.header[number]) for number in found)
            raise InvalidInputError(
                f"The columns {names} both fit. Name one with {wanted.option}, or rename the other."
            )
        if wanted.named and not found:
            raise InvalidInputError(f"{wanted.option}: there is no column {wanted.named!r} among {self.names}.")
        return found[0] if found else None

    @property
    def names(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.header[:20] if name)

    def rows(self) -> Iterator[Row]:
        """The rows that are not blank, each as wide as the header."""
        width, limits = len(self.header), self.source.limits
        for number, (place, cells) in enumerate(islice(self.grid.rows(), self.skip, None)):
            if limits and (number >= limits.rows or width > limits.columns):
                raise InvalidInputError(TOO_LARGE)
            if self.grid.separator and any(map(as_text, cells[width:])):
                if width > 1:
                    raise InvalidInputError(
                        f"{place}: it has {len(cells)} cells, and the header has {width}. Put quotation marks around a "
                        f"text that holds {self.grid.separator!r}."
                    )
                cells = [f"{self.grid.separator} ".join(cells)]
            if any(map(as_text, cells)) and list(map(as_text, cells[:width])) != self.header:
                yield Row(place, [*cells[:width], *[None] * (width - len(cells))])


def find_table(source: Source, wanted: Sequence[Column], sheet: str | None, encoding: str | None) -> Table:
    """The header is the first row that names one of the `wanted` columns. A title is one cell, so a wider row wins."""
    grids = grids_of(source, encoding)
    if sheet is not None:
        names = [grid.sheet for grid in grids if grid.sheet]
        if not (grids := [grid for grid in grids if grid.sheet and _folded(grid.sheet) == _folded(sheet)]):
            raise InvalidInputError(f"--sheet: there is no sheet {sheet!r} among {names}.")
    found: list[tuple[int, Table]] = []
    first = ""
    for grid in grids:
        candidates = []
        # With the wrong separator, good quoting looks bad. With the right one, `rows` will raise this again.
        with suppress(*[InvalidInputError] if grid.separator else []):
            for number, row in enumerate(islice(grid.rows(), 1 if grid.is_json else _HEADER_WITHIN), start=1):
                header = list(map(as_text, row.cells[:_WIDEST]))
                first = first or " ".join(header).strip()
                if any(column.find(header) for column in wanted):
                    candidates.append((min(2, sum(map(bool, header))), Table(source, grid, header, number)))
        found += [max(candidates, key=lambda candidate: candidate[0])] if candidates else []
    if not found:
        if not first and not any(any(map(as_text, row.cells)) for row in islice(grids[0].rows(), _HEADER_WITHIN)):
            raise InvalidInputError("It is empty.")
        name = wanted[0].named or "text"
        raise InvalidInputError(
            f"No header row has a column {name!r}; the file starts {first[:80]!r}. Add a header, or name the column "
            f"with {wanted[0].option}."
        )
    widest = max(width for width, _ in found)
    tables = [table for width, table in found if width == widest]
    if len(tables) > 1 and tables[0].grid.sheet:
        raise InvalidInputError(f"The sheets {[t.grid.sheet for t in tables]} each have a table. Choose with --sheet.")
    table = min(tables, key=lambda table: table.skip)
    return replace(table, header=_sheet_header(table)) if table.grid.sheet else table


def _sheet_header(table: Table) -> list[str]:
    """As wide as the sheet's widest row, since notes may stand to the right of the last heading."""
    rows = islice(table.grid.rows(), table.source.limits and table.source.limits.rows)
    width = max(number for row in rows for number, cell in enumerate(row.cells, start=1) if cell is not None)
    return [*table.header, *[""] * width][:width]


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Puts the file's name in front of any complaint about it."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{source.name}: {error}") from None


def as_text(cell: Any) -> str:
    """A cell as a spreadsheet shows it."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell).strip()


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name
