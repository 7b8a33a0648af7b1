"""Writes CSV and TSV in the input's own style: its separator, encoding, line endings and decimal mark."""

import csv
import io
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple

from memiml_app.files.formulas import inert
from memiml_app.files.output.cells import Added, flat
from memiml_app.files.tables import Table

_DECIMAL = re.compile(r"\s*[-+€$£]?\s*(?![1-9]\d{0,2}[.,]\d{3}\b)\d+([.,])\d+\s*[%€$£]?\s*")
"""Not 1.234 or 1,234, whose mark may separate thousands."""
_SAMPLE = 1_000


class Style(NamedTuple):
    separator: str
    encoding: str
    line_ending: str
    decimal_mark: str


def style_of(table: Table, ending: str) -> Style:
    """A workbook has no style to keep, and gets the byte-order mark by which Excel knows UTF-8."""
    grid = table.grid
    if not (grid.separator and grid.text):
        return Style("\t" if ending == "tsv" else ",", "utf-8-sig" if grid.sheet else "utf-8", "\r\n", ".")
    separator = grid.separator if len(table.header) > 1 else ","
    if ending == "tsv" or (ending == "txt" and len(table.header) == 1):
        separator = "\t"
    elif separator == "\t" and ending == "csv" != table.source.ending:
        separator = ","
    cells = (cell for row in islice(table.rows(), _SAMPLE) for cell in row.cells if cell)
    marks = Counter(number[1] for cell in cells if (number := _DECIMAL.fullmatch(cell)))
    # Spreadsheets separate by semicolons where the comma is taken as the decimal mark.
    has_comma = marks[","] > marks["."] if marks else grid.separator == ";"
    line = next(grid.text.lines())
    return Style(separator, grid.text.encoding, line[len(line.rstrip("\r\n")) :] or "\r\n", ".,"[has_comma])


def with_columns(table: Table, added: Added) -> Iterator[list[Any]]:
    """Every row of a separated file, its title and blank rows among them."""
    answered = next(added.rows, None)
    for number, row in enumerate(table.grid.rows(), start=1):
        if answered and number == answered.number:
            yield [*answered.row.cells, *answered.cells]
            answered = next(added.rows, None)
        else:
            yield [*row.cells, *added.types] if number == table.skip else row.cells


def write_separated(file: IO[bytes], rows: Iterable[Sequence[Any]], style: Style, notes: list[str]) -> None:
    def shown(value: Any) -> Any:
        if isinstance(value := flat(value), float):
            return str(value).replace(".", style.decimal_mark)
        return inert(value, style.separator) if isinstance(value, str) else value

    # The rows wait in a nameless file, as the last of them may have a letter that the input's encoding lacks.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", newline="") as draft:
        # csv quotes a cell for the characters of its own line ending only, so it is given both.
        writer = csv.writer(line := io.StringIO(), delimiter=style.separator, lineterminator="\r\n")
        for row in rows:
            writer.writerow(map(shown, row))
            draft.write(line.getvalue().removesuffix("\r\n") + style.line_ending)
            line.seek(0)
            line.truncate()
        try:
            _copy(draft, file, style.encoding)
        except UnicodeEncodeError:
            notes.append(f"Some answers have letters that {style.encoding} lacks, so the file is in UTF-8.")
            _copy(draft, file, "utf-8-sig")


def _copy(draft: IO[str], file: IO[bytes], encoding: str) -> None:
    draft.seek(0)
    file.seek(0)
    file.truncate()
    encoded = io.TextIOWrapper(file, encoding, newline="")
    try:
        shutil.copyfileobj(draft, encoded)
    finally:
        encoded.detach()
