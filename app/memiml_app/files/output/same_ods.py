"""Adds columns to one sheet of an OpenDocument workbook, and copies every other byte as it is."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple
from xml.sax.saxutils import escape
from zipfile import ZipFile

from openpyxl.utils import column_index_from_string, get_column_letter

from memiml_app.files.output.cells import Added, flat
from memiml_app.files.tables import Table
from memiml_core.types.errors import InvalidInputError

_ATTRIBUTES = r"""((?:\s+[\w:.-]+\s*=\s*(?:"[^"]*"|'[^']*'))*+)\s*"""
_SHEET, _ROW, _CELL, _COLUMN = (
    re.compile(rf"<(table:{name}){_ATTRIBUTES}(?:/>|>(.*?)</\1\s*>)", re.DOTALL)
    for name in ("table", "table-row", "(?:covered-)?table-cell", "table-column")
)
_REPEATS = re.compile(r"""\stable:number-(?:rows|columns)-repeated=["'](\d+)["']""")
_NAME = re.compile(r"""\stable:name=(["'])(.*?)\1""")
_STYLE = re.compile(r'\stable:style-name="[^"]*"')
_FILTER_RANGE = re.compile(
    r'(<table:database-range\b[^>]*?target-range-address="\$?([^"]*?)\.\$?[A-Z]+\$?(\d+):[^"]*\.\$?)([A-Z]+)'
)
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_UNUSUAL = "The workbook's rows are stored in an unusual way. Save it again, or write a .csv."


class _Run(NamedTuple):
    """A row, a cell or a column, which the format may repeat."""

    tag: str
    attributes: str
    content: str
    copies: int

    @classmethod
    def of(cls, element: re.Match[str]) -> "_Run":
        repeats = _REPEATS.search(element[2])
        return cls(element[1], _REPEATS.sub("", element[2]), element[3] or "", int(repeats[1]) if repeats else 1)

    @property
    def is_filled(self) -> bool:
        return bool(self.content) or "value" in self.attributes or "formula" in self.attributes

    def xml(self, copies: int) -> str:
        direction = "rows" if self.tag.endswith("row") else "columns"
        repeats = f' table:number-{direction}-repeated="{copies}"' * (copies > 1)
        return f"<{self.tag}{self.attributes}{repeats}>{self.content}</{self.tag}>" * (copies > 0)


_EMPTY = _Run("table:table-cell", "", "", 1)


def add_columns(file: IO[bytes], table: Table, added: Added) -> None:
    with table.source.open() as opened, ZipFile(opened) as old, ZipFile(file, "w") as new:
        for part in old.infolist():  # `mimetype` must stay first, and not be compressed.
            content = old.read(part)
            if part.filename == "content.xml":
                content = _with_columns(content.decode(), table, added).encode()
            new.writestr(part.filename, content, part.compress_type)


def _with_columns(xml: str, table: Table, added: Added) -> str:
    names = ((sheet, _NAME.search(sheet[2])) for sheet in _SHEET.finditer(xml))
    sheet = next((sheet for sheet, name in names if name and html.unescape(name[2]) == table.grid.sheet), None)
    if sheet is None:
        raise InvalidInputError(_UNUSUAL)
    cells = (cell for row in _ROW.finditer(sheet[0]) for cell in _cells(row[3] or ""))
    after = max(len(table.header), max((start + cell.copies for start, cell in cells if cell.is_filled), default=0))
    last = after + len(added.types)

    def widened(area: re.Match[str]) -> str:
        """A filter must take in the new columns, or sorting by it would part the rows from their answers."""
        name = re.sub("^'|'$", "", html.unescape(area[2])).replace("''", "'")
        adjoins = (name, int(area[3]), column_index_from_string(area[4])) == (table.grid.sheet, table.skip, after)
        return area[1] + get_column_letter(last) if adjoins else area[0]

    changed = _with_answers(sheet[0], table.skip, after, added)
    if columns := list(_COLUMN.finditer(changed)):
        missing, end = last - sum(_Run.of(column).copies for column in columns), columns[-1].end()
        changed = changed[:end] + _Run("table:table-column", "", "", 1).xml(missing) + changed[end:]
    return xml[: sheet.start()] + changed + _FILTER_RANGE.sub(widened, xml[sheet.end() :])


def _with_answers(sheet: str, header_row: int, after: int, added: Added) -> str:
    def changes() -> Iterator[tuple[int, Sequence[Any]]]:
        yield from [(header_row, list(added.types))] * bool(header_row)
        yield from ((answered.number, answered.cells) for answered in added.rows)

    pending, done = changes(), 0
    change = next(pending, None)

    def extended(element: re.Match[str]) -> str:
        nonlocal change, done
        row, parts = _Run.of(element), []
        end = done + row.copies
        while change and change[0] <= end:
            number, values = change
            content = _with_cells(row.content, after, values, is_header=number == header_row)
            parts += [row.xml(number - 1 - done), row._replace(content=content).xml(1)]
            done, change = number, next(pending, None)
        rest, done = end - done, end
        return "".join(parts) + row.xml(rest) if parts else element[0]

    sheet = _ROW.sub(extended, sheet)
    if change:
        raise InvalidInputError(_UNUSUAL)
    return sheet


def _cells(row: str) -> Iterator[tuple[int, _Run]]:
    """Each with the number of columns before it."""
    start = 0
    for element in _CELL.finditer(row):
        yield start, (cell := _Run.of(element))
        start += cell.copies


def _with_cells(row: str, after: int, values: Sequence[Any], is_header: bool) -> str:
    cells = list(_cells(row))
    before = [cell.xml(min(cell.copies, after - start)) for start, cell in cells]
    gap = _EMPTY.xml(after - sum(cell.copies for _, cell in cells))
    beyond = [cell.xml(min(cell.copies, start + cell.copies - after - len(values))) for start, cell in cells]
    headings = [cell.attributes for _, cell in cells if cell.is_filled] if is_header else []
    style = "".join(_STYLE.findall(headings[-1])) if headings else ""
    return "".join((*before, gap, *(_cell(flat(value), style) for value in values), *beyond))


def _cell(value: Any, style: str) -> str:
    """With no `table:formula`, a cell's text is never run."""
    if value is None:
        return _EMPTY.xml(1)
    if isinstance(value, str):
        kind, text = 'office:value-type="string"', escape(_NOT_XML.sub("\ufffd", value))
        text = re.sub(r"(?<![^ \n]) | $", "<text:s/>", text).replace("\t", "<text:tab/>")
    elif isinstance(value, bool):
        kind, text = f'office:value-type="boolean" office:boolean-value="{str(value).lower()}"', str(value).upper()
    else:
        kind, text = f'office:value-type="float" office:value="{value}"', str(value)
    paragraphs = "".join(f"<text:p>{line}</text:p>" for line in text.split("\n"))
    return _EMPTY._replace(attributes=f"{style} {kind}", content=paragraphs).xml(1)
