"""Finds a table's labels: in one column, or spread over a column for each label."""

import re
from collections.abc import Sequence
from typing import Any

from memiml_app.files.chats.times import DATE, time_of
from memiml_app.files.grids.base import Row
from memiml_app.files.options import ReadOptions
from memiml_app.files.tables import Table
from memiml_core.tables.columns import LABEL, as_text, folded
from memiml_core.tables.remarks import UnclearError
from memiml_core.tables.spellings import spelling_key
from memiml_core.types.errors import InvalidInputError

_ON, _OFF = {"1", "true", "yes", "y", "x", "✓", "wahr", "vrai"}, {"0", "false", "no", "n", "", "falsch", "faux"}
_ROW_NUMBERS = re.compile(r"|id|idx|index|no|nr|row|unnamed\d*|indexlevel\d*|\W+")
_UNUSUAL = LABEL._replace(usual=(*LABEL.usual, "target|y|polarity|emotion|choice|choices|classification"))


def label_cells(
    table: Table, rows: Sequence[Row], text_at: int, aspect_at: int | None, how: ReadOptions, notes: list[str]
) -> tuple[str, list[Any]]:
    """The labels' heading, and each row's cell."""
    texts = f"Texts are from the column {table.header[text_at]!r}"
    table.source.findings.use_columns(text_column=text_at)
    at = table.column(LABEL._replace(named=how.label_column))
    if at is None:
        others = [n for n in range(len(table.header)) if n != text_at and any(as_text(row.cells[n]) for row in rows)]
        others = [n for n in others if not _is_row_number(table.header[n])]
        others = [n for n in others if n != aspect_at] or ([] if how.aspect_column else others)
        named = [n for n in _UNUSUAL.find_by_last_word(table.header) if n in others]
        flags = {n: ticks for n in others if (ticks := _ticks({as_text(row.cells[n]) for row in rows})) is not None}
        if table.skip and len(flags) > 1 and set(named) <= set(flags):
            for n in set(others) - set(flags):
                _check_not_ticks(table.header[n], [(row.place, as_text(row.cells[n])) for row in rows])
            names = [table.header[n] for n in flags]
            notes.append(f"{texts}, and each of these columns is a label: {', '.join(map(repr, names))}.")
            return "labels", [[table.header[n] for n in flags if as_text(row.cells[n]) in flags[n]] for row in rows]
        plausible = [n for n in others if _may_be_labels([row.cells[n] for row in rows], not table.skip)]
        at = table.only(named, LABEL) if named or len(plausible) != 1 or (table.skip and others[1:]) else plausible[0]
    if at is None:
        raise table.lacks(LABEL, "labels", "If it has none, give --unlabelled.")
    if at == text_at:
        cause = f"The column {table.header[at]!r} cannot hold both the texts and the labels."
        raise UnclearError(cause, "label_column", choices=table.headings)
    table.source.findings.use_columns(label_column=at)
    notes.append(f"{texts}, and labels from {table.header[at]!r}.")
    cells = [row.cells[at] for row in rows]
    if table.grid.separator:
        _check_quotes(rows, text_at, cells, table.grid.separator)
    return table.header[at], cells


def _is_row_number(heading: str) -> bool:
    return bool(_ROW_NUMBERS.fullmatch(folded(heading)) or re.search(r"[ _-](?i:id)$|[a-z]I[dD]$", heading))


def _ticks(cells: set[str]) -> set[str] | None:
    """Those of a column's cells that mean yes, if all of them mean yes or no."""
    if not all(spelling_key(cell) in _ON | _OFF for cell in cells):
        return None
    return {cell for cell in cells if spelling_key(cell) in _ON}


def _check_not_ticks(heading: str, cells: Sequence[tuple[str, str]]) -> None:
    """One stray cell must not make a label's column pass for something else."""
    strays = [(place, cell) for place, cell in cells if cell not in ("", "0", "1")]
    if len(strays) <= len(cells) / 10 and any(cell == "1" for _, cell in cells):
        place, cell = strays[0]
        raise InvalidInputError(f"{place}: {cell[:40]!r} is neither 0 nor 1, as the rest of {heading!r} is.")


def _may_be_labels(cells: Sequence[Any], has_no_header: bool) -> bool:
    """Labels repeat, and are no dates. In a short file with no header they need only be few."""
    distinct = set(map(as_text, cells))
    is_counting = len(distinct) == len(cells) > 2 and all(cell.isdecimal() for cell in distinct)
    are_few = 1 < len(distinct) <= len(cells) / 2 or (has_no_header and len(distinct) <= 20 and not is_counting)
    return are_few and not any(time_of(cell) or re.search(DATE, cell) for cell in distinct)


def _check_quotes(rows: Sequence[Row], text_at: int, labels: Sequence[Any], separator: str) -> None:
    """Two stray quotation marks make one valid cell of all the rows between them."""
    known = set(map(as_text, labels)) - {""}
    for place, cells in rows:
        if len(lines := as_text(cells[text_at]).splitlines()) > 1:
            ends = [line.rpartition(separator) for line in lines[:-1]]
            starts = [line.partition(separator) for line in lines[1:]]
            if all(e[1] and e[2].strip() in known for e in ends) or all(s[1] and s[0] in known for s in starts):
                raise InvalidInputError(
                    f"{place}: its text starts with a quotation mark, and takes in what look like {len(lines) - 1:,} "
                    'more rows. Put the whole cell in quotation marks, and double those inside it: """Good"" film".'
                )
