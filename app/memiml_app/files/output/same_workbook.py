"""Adds columns to one sheet of an .xlsx workbook, and copies every other byte as it is.

A library that loads and saves the workbook would drop its charts, pivot tables and the stored values of its formulas.
So the sheet's XML is edited as a stream, a row at a time.
"""

import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple
from xml.sax.saxutils import escape, quoteattr
from zipfile import ZIP_DEFLATED, ZipFile

from defusedxml.ElementTree import fromstring
from openpyxl.utils import column_index_from_string, get_column_letter

from memiml_app.files.output.cells import Added, flat, workbook_text
from memiml_app.files.tables import Table
from memiml_core.types.errors import InvalidInputError

_ROW = re.compile(rb"<((?:\w+:)?)row\b([^>]*?)(?:/>|>(.*?)</\1row\s*>)", re.DOTALL)
_ROW_END = re.compile(rb".*</(?:\w+:)?row\s*>", re.DOTALL)
_CELL = re.compile(rb"<((?:\w+:)?)c\b([^>]*?)(?:/>|>(.*?)</\1c\s*>)", re.DOTALL)
_PLACE = re.compile(rb"""\sr=["']([A-Z]*)(\d+)""")
_STYLE = re.compile(rb"""\ss=["']\d+["']""")
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")
_RANGE = rb"""(<(?:\w+:)?(?:%s)\b[^>]*?\sref=["'][A-Z]+(\d+):)([A-Z]+)"""
_MOST_COLUMNS = 16_384


class _Place(NamedTuple):
    """Where the new columns go."""

    header_row: int
    after: int
    names: Sequence[str]

    @property
    def last(self) -> bytes:
        return get_column_letter(self.after + len(self.names)).encode()


def add_columns(file: IO[bytes], table: Table, added: Added) -> None:
    with table.source.open() as opened, ZipFile(opened) as old, ZipFile(file, "w", ZIP_DEFLATED) as new:
        (book,) = (path for kind, path in _relations(old, "").values() if kind == "officeDocument")
        sheets = list(fromstring(old.read(book)).iterfind("{*}sheets/{*}sheet"))
        index = [sheet.get("name") for sheet in sheets].index(table.grid.sheet)
        _, sheet = _relations(old, book)[next(value for key, value in sheets[index].items() if key.endswith("}id"))]
        tables = [path for kind, path in _relations(old, sheet).values() if kind == "table"]
        # A formula with no stored value reads as blank, so the table's own width may be too small.
        rows = (row for piece in _pieces(old.open(sheet)) for row in _ROW.finditer(piece))
        filled = (column for row in rows for column, cell in _cells(row[3] or b"") if cell[3])
        place = _Place(table.skip, max(len(table.header), max(filled, default=0)), list(added.types))
        if place.after + len(place.names) > _MOST_COLUMNS:
            raise InvalidInputError(f"A sheet holds {_MOST_COLUMNS:,} columns, and the answers do not fit.")
        for part in old.infolist():
            with new.open(part.filename, "w", force_zip64=part.file_size > 2**29) as target:
                if part.filename == sheet:
                    _write_sheet(old.open(part), target, place, added)
                elif part.filename in tables:
                    target.write(_widened_table(old.read(part), place))
                elif part.filename == book:
                    target.write(_widened_filter_name(old.read(part), index, place))
                else:
                    shutil.copyfileobj(old.open(part), target)


def _relations(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """By id, the kind and path of each part that `part` refers to."""
    folder, name = posixpath.split(part)
    if (path := posixpath.join(folder, "_rels", f"{name}.rels")) not in archive.namelist():
        return {}
    return {
        link.attrib["Id"]: (
            link.attrib["Type"].rpartition("/")[2],
            posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
        )
        for link in fromstring(archive.read(path))
    }


def _pieces(sheet: IO[bytes]) -> Iterator[bytes]:
    """The sheet's XML, cut only between rows."""
    rest = b""
    while chunk := sheet.read(max(2**20, len(rest))):
        rest += chunk
        if whole := _ROW_END.match(rest):
            yield whole[0]
            rest = rest[whole.end() :]
    yield rest


def _cells(row: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Each cell with its column. One that does not name its place follows the one before it."""
    column = 0
    for cell in _CELL.finditer(row):
        place = _PLACE.search(cell[2])
        yield (column := column_index_from_string(place[1].decode()) if place else column + 1), cell


def _write_sheet(sheet: IO[bytes], target: IO[bytes], place: _Place, added: Added) -> None:
    answered, number = next(added.rows, None), 0

    def extended(row: re.Match[bytes]) -> bytes:
        nonlocal answered, number
        number = int(found[2]) if (found := _PLACE.search(row[2])) else number + 1
        if answered and number == answered.number:
            values, answered = answered.cells, next(added.rows, None)
        elif number == place.header_row:
            values = list(place.names)
        else:
            return row[0]
        prefix, cells = row[1], list(_cells(row[3] or b""))
        before = [cell[0] for column, cell in cells if column <= place.after]
        beyond = [cell[0] for column, cell in cells if column > place.after + len(values) and _PLACE.search(cell[2])]
        headings = [cell[2] for _, cell in cells if cell[3]] if number == place.header_row else []
        style = b"".join(_STYLE.findall(headings[-1])) if headings else b""
        new = (_cell(prefix, place.after + n, number, value, style) for n, value in enumerate(values, start=1))
        return b"<%srow%s>%s</%srow>" % (prefix, _SPANS.sub(b"", row[2]), b"".join((*before, *new, *beyond)), prefix)

    for piece in _pieces(sheet):
        piece = re.sub(_RANGE % b"dimension", lambda match: match[1] + max(match[3], place.last, key=_column), piece)
        target.write(_ROW.sub(extended, _widened(piece, b"autoFilter", place)))
    if answered:
        raise InvalidInputError("The workbook's rows are stored in an unusual way. Save it again, or write a .csv.")


def _cell(prefix: bytes, column: int, row: int, value: Any, style: bytes) -> bytes:
    if (value := flat(value)) is None:
        return b""
    tag = prefix.decode()
    if isinstance(value, str):  # An inline string is never a formula.
        kind, body = (
            "inlineStr",
            f'<{tag}is><{tag}t xml:space="preserve">{escape(workbook_text(value))}</{tag}t></{tag}is>',
        )
    else:
        kind, body = "b" if isinstance(value, bool) else "n", f"<{tag}v>{+value}</{tag}v>"
    return f'<{tag}c r="{get_column_letter(column)}{row}"{style.decode()} t="{kind}">{body}</{tag}c>'.encode()


def _column(letters: bytes) -> int:
    return column_index_from_string(letters.decode())


def _widened(xml: bytes, tags: bytes, place: _Place) -> bytes:
    """A filter must take in the new columns, or sorting by it would part the rows from their answers."""

    def wider(match: re.Match[bytes]) -> bytes:
        return match[1] + place.last if _adjoins(match[2], match[3], place) else match[0]

    return re.sub(_RANGE % tags, wider, xml)


def _adjoins(first_row: bytes, last_column: bytes, place: _Place) -> bool:
    return int(first_row) == place.header_row and _column(last_column) == place.after


def _widened_table(xml: bytes, place: _Place) -> bytes:
    """An Excel table lists its columns as well as its range."""
    if _widened(xml, b"table", place) == xml or b"queryTable" in xml:
        return xml
    last_id = max(map(int, re.findall(rb"""tableColumn\b[^>]*?\sid=["'](\d+)""", xml)))

    def listed(end: re.Match[bytes]) -> bytes:
        tag, names = end[1].decode(), enumerate(map(workbook_text, place.names), start=last_id + 1)
        return "".join(f'<{tag}tableColumn id="{id}" name={quoteattr(name)}/>' for id, name in names).encode() + end[0]

    xml = re.sub(rb"</((?:\w+:)?)tableColumns>", listed, _widened(xml, b"table|autoFilter", place))
    count = rb"""(tableColumns\s[^>]*?count=["'])(\d+)"""
    return re.sub(count, lambda match: b"%s%d" % (match[1], int(match[2]) + len(place.names)), xml)


def _widened_filter_name(xml: bytes, sheet: int, place: _Place) -> bytes:
    """The workbook keeps a second, hidden copy of each filter's range."""
    name = rb"""<(?:\w+:)?definedName(?=[^>]*_FilterDatabase)(?=[^>]*localSheetId=["']%d["'])[^>]*>""" % sheet
    return re.sub(
        rb"(%s[^<]*!\$[A-Z]+\$(\d+):\$)([A-Z]+)" % name,
        lambda match: match[1] + place.last if _adjoins(match[2], match[3], place) else match[0],
        xml,
    )
