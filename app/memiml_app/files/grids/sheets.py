"""Workbooks: .xlsx, the older .xls, and OpenDocument's .ods."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from itertools import islice, product
from typing import IO, Any
from zipfile import ZipFile

from defusedxml.ElementTree import iterparse

from memiml_app.files.grids.base import HEADER_WITHIN, Grid, Row
from memiml_app.files.sources import Source
from memiml_core.types.errors import InvalidInputError

Sheets = dict[str, Callable[[], Iterator[list[Any]]]]
"""The rows of each visible sheet, from its first."""

_MOST_ODS_CELLS = 50_000_000
_LEADING_ZEROS = re.compile(r"0{2,20}")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


def sheet_grids(source: Source) -> list[Grid]:
    with _workbook(source) as sheets:
        source.check_size(sheets=len(sheets))
        tops = {name: list(islice(rows(), HEADER_WITHIN + 1)) for name, rows in sheets.items()}
    return [Grid(_Sheet(source, name, top).rows, sheet=name) for name, top in tops.items()]


class _Sheet:
    """Parsing is slow, so the rows are kept. Those below the top are parsed only if they are asked for."""

    def __init__(self, source: Source, name: str, top: list[list[Any]]) -> None:
        self._source, self._name, self._top = source, name, top
        self._rest: list[list[Any]] | None = None if len(top) > HEADER_WITHIN else []

    def rows(self) -> Iterator[Row]:
        yield from (Row(f"row {number}", cells) for number, cells in enumerate(self._top, start=1))
        if self._rest is None:
            # An upload is read to one row past its limit, for the table to refuse.
            end = self._source.limits and self._source.limits.rows + HEADER_WITHIN + 1
            with _workbook(self._source) as sheets:
                self._rest = list(islice(sheets[self._name](), len(self._top), end))
        yield from (Row(f"row {number}", cells) for number, cells in enumerate(self._rest, start=len(self._top) + 1))


@contextmanager
def _workbook(source: Source) -> Iterator[Sheets]:
    with source.open() as file:
        try:
            with warnings.catch_warnings(action="ignore"), READERS[source.ending](source, file) as sheets:
                yield sheets
        except InvalidInputError:
            raise
        except Exception as error:  # The libraries let through whatever their zip and XML readers raise.
            raise InvalidInputError(
                f"It is not an .{source.ending} workbook, or is damaged or has a password ({type(error).__name__})."
            ) from None


@contextmanager
def _xlsx(source: Source, file: IO[bytes]) -> Iterator[Sheets]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def shown(cell: Any) -> Any:
        if isinstance(value := cell.value, str):
            return unescape(value)
        return _padded(value, cell.number_format) if type(value) is int else value

    def rows(sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # Some programs record the wrong size.
        # An upload is read to one column past its limit, for the table to refuse.
        for cells in sheet.iter_rows(max_col=source.limits and source.limits.columns + 1):
            yield _trimmed([None if cell.value is None else shown(cell) for cell in cells])

    source.check_size(unzipped_bytes=sum(part.file_size for part in ZipFile(file).infolist()))
    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        source.check_size(sheets=len(book.worksheets))
        yield {sheet.title: partial(rows, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


@contextmanager
def _xls(source: Source, file: IO[bytes]) -> Iterator[Sheets]:
    import xlrd

    def shown(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if type(value := bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else _value(cell.value)) is not int:
            return value
        return _padded(value, getattr(book.format_map.get(book.xf_list[cell.xf_index].format_key), "format_str", None))

    def rows(sheet: Any) -> Iterator[list[Any]]:
        return (_trimmed(list(map(shown, cells))) for cells in sheet.get_rows())

    options = {"formatting_info": True, "ragged_rows": True, "on_demand": True, "logfile": io.StringIO()}
    book = xlrd.open_workbook(file_contents=file.read(), **options)
    with book:
        source.check_size(sheets=book.nsheets)
        yield {sheet.name: partial(rows, sheet) for sheet in book.sheets() if not sheet.visibility}


@contextmanager
def _ods(source: Source, file: IO[bytes]) -> Iterator[Sheets]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    def rows(name: str) -> Iterator[list[Any]]:
        table = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        for at_rows, at_columns, text in padded.get(name, ()):
            for row, column in product(at_rows, at_columns):
                table[row][column] = text
        return (_trimmed(list(map(_value, cells))) for cells in table)

    with ZipFile(file) as archive:
        source.check_size(unzipped_bytes=sum(part.file_size for part in archive.infolist()))
        padded = _scan_ods(source, archive.open("content.xml"))
    file.seek(0)
    with CalamineWorkbook.from_filelike(file) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        yield {name: partial(rows, name) for name in names}


def _scan_ods(source: Source, content: IO[bytes]) -> dict[str, list[tuple[range, range, str]]]:
    """Refuses too large a workbook. Returns by sheet the numbers shown with leading zeros, which calamine drops.

    calamine holds each sheet as a full rectangle, and a few bytes of .ods can repeat a cell a billion times.
    """
    row = height = width = cells = size = 0
    padded, found = {}, []
    for _, element in iterparse(content):
        if element.tag == f"{_TABLE}table-row":
            column, repeats = 0, abs(int(element.get(f"{_TABLE}number-rows-repeated", 1)))
            row += repeats
            for cell in element:
                column += (copies := abs(int(cell.get(f"{_TABLE}number-columns-repeated", 1))))
                if len(cell) or any("value" in name or "formula" in name for name in cell.attrib):
                    height, width = row, max(width, column)
                    letters = sum(map(len, (*cell.itertext(), *(v for k, v in cell.items() if "string-value" in k))))
                    spaces = sum(abs(int(n)) for part in cell.iter() for k, n in part.items() if k.endswith("}c"))
                    size += repeats * copies * (letters + spaces)
                    if cell.get(f"{_OFFICE}value") and re.fullmatch(r"0\d+", text := "".join(cell.itertext()).strip()):
                        found.append((range(row - repeats, row), range(column - copies, column), text))
            element.clear()
        elif element.tag == f"{_TABLE}table":
            source.check_size(rows=height - HEADER_WITHIN, columns=width)
            cells += height * width
            row = height = width = 0
            padded[element.get(f"{_TABLE}name")], found = found, []
    source.check_size(unzipped_bytes=max(size, 8 * cells))
    if cells > _MOST_ODS_CELLS or size > 100 * _MOST_ODS_CELLS:
        raise InvalidInputError(f"Its sheets span over {_MOST_ODS_CELLS:,} cells. Save the table as .csv.")
    return padded


def _padded(number: int, format: str | None) -> int | str:
    """A postcode such as 02134 is often a number whose format supplies the zero."""
    return f"{number:0{len(format)}}" if format and _LEADING_ZEROS.fullmatch(format) else number


def _value(cell: Any) -> Any:
    """These formats hold every number as a float."""
    return None if cell == "" else int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _trimmed(cells: list[Any]) -> list[Any]:
    while cells and cells[-1] is None:
        cells.pop()
    return cells[:]


READERS: dict[str, Callable[[Source, IO[bytes]], AbstractContextManager[Sheets]]] = {
    "xlsx": _xlsx,
    "xlsm": _xlsx,
    "xls": _xls,
    "ods": _ods,
}
