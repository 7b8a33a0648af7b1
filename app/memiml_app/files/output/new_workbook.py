"""Writes rows as a new workbook."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from math import isfinite
from typing import IO, Any

from memiml_app.files.output.cells import flat, workbook_text
from memiml_core.types.errors import InvalidInputError

_SAMPLE, _WIDEST, _MOST_ROWS = 200, 60, 2**20
_EXACT_BELOW = 10**15
"""Spreadsheets keep 15 digits, so a longer whole number is written as text."""


def write_workbook(file: IO[bytes], header: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    top: list[Sequence[Any]] = [header, *islice(rows, _SAMPLE)]
    for number, cells in enumerate(zip(*top, strict=True), start=1):  # A date in too narrow a column shows as ###.
        width = max(len(str(flat(cell))) for cell in cells)
        sheet.column_dimensions[get_column_letter(number)].width = min(_WIDEST, width + 3)
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if _is_native(value := flat(value)):
            return value
        made = WriteOnlyCell(sheet, workbook_text(str(value)))
        made.data_type = "s"  # Even if it starts with "=".
        return made

    def append(all_rows: Iterable[Sequence[Any]]) -> None:
        for number, row in enumerate(all_rows, start=1):
            if number > _MOST_ROWS:
                raise InvalidInputError(f"A sheet holds {_MOST_ROWS:,} rows. Write a .csv or a .parquet file.")
            sheet.append([cell(value) for value in row])

    try:
        append(chain(top, rows))
    finally:
        book.save(file)  # This also removes openpyxl's own temporary file.


def _is_native(value: Any) -> bool:
    """Whether a cell can hold the value exactly, other than as text."""
    if isinstance(value, datetime | time) and value.tzinfo:
        return False
    if isinstance(value, int):
        return abs(value) < _EXACT_BELOW
    return isfinite(value) if isinstance(value, float) else isinstance(value, date | time | timedelta | None)
