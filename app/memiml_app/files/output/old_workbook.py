"""Turns an .xls workbook into an .xlsx, since no kept library writes the older format.

xlrd shows a formula's value but not the formula, and no charts or pictures.
"""

import io
from functools import cache
from typing import Any

import xlrd
from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from memiml_app.files.output.cells import workbook_text
from memiml_app.files.sources import Source

_STATES = ("visible", "hidden", "veryHidden")
_ALIGNMENTS = {1: "left", 2: "center", 3: "right"}


def as_xlsx(source: Source) -> Source:
    """Every sheet's values, number formats, fonts, fills, widths, merged cells, frozen panes and links."""
    with source.open() as file:
        old = xlrd.open_workbook(
            file_contents=file.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )

    @cache
    def style(index: int) -> dict[str, Any]:
        return _style(old, old.xf_list[index])

    new = Workbook()
    new.remove(new.worksheets[0])
    if old.datemode:
        new.epoch = CALENDAR_MAC_1904
    for sheet in old.sheets():
        copy = new.create_sheet(sheet.name)
        for row, cells in enumerate(sheet.get_rows(), start=1):
            for column, cell in enumerate(cells, start=1):
                if cell.ctype != xlrd.XL_CELL_EMPTY:
                    _fill(copy.cell(row, column), cell, style(cell.xf_index))
        _lay_out(copy, sheet)
    new.active = next(n for n, sheet in enumerate(old.sheets()) if not sheet.visibility)
    new.save(converted := io.BytesIO())
    return Source(f"{source.name}x", lambda: io.BytesIO(converted.getvalue()))


def _style(book: Any, format: Any) -> dict[str, Any]:
    def colour(index: int) -> str | None:
        return bytes(rgb).hex() if (rgb := book.colour_map.get(index)) else None

    font, background = book.font_list[format.font_index], format.background
    fill = colour(background.pattern_colour_index) if background.fill_pattern else None
    return {
        "number_format": getattr(book.format_map.get(format.format_key), "format_str", None) or "General",
        "font": Font(font.name, font.height / 20, font.weight >= 700, font.italic, color=colour(font.colour_index)),
        "fill": PatternFill("solid", fill) if fill else PatternFill(),
        "alignment": Alignment(_ALIGNMENTS.get(format.alignment.hor_align), wrap_text=format.alignment.text_wrapped),
    }


def _fill(new: Any, old: Any, style: dict[str, Any]) -> None:
    if old.ctype == xlrd.XL_CELL_TEXT:
        new.value, new.data_type = workbook_text(old.value), "s"  # Even if it starts with "=".
    elif old.ctype == xlrd.XL_CELL_ERROR:
        new.value = xlrd.error_text_from_code[old.value]
    elif old.ctype != xlrd.XL_CELL_BLANK:
        new.value = bool(old.value) if old.ctype == xlrd.XL_CELL_BOOLEAN else old.value
    for name, value in style.items():
        setattr(new, name, value)


def _lay_out(new: Any, old: Any) -> None:
    new.sheet_state = _STATES[old.visibility]
    for number, info in old.colinfo_map.items():
        column = new.column_dimensions[get_column_letter(number + 1)]
        column.width, column.hidden = info.width / 256, bool(info.hidden)
    for number in (number for number, info in old.rowinfo_map.items() if info.hidden):
        new.row_dimensions[number + 1].hidden = True
    for link in old.hyperlink_list:
        if link.type == "url" and (cell := new.cell(link.frowx + 1, link.fcolx + 1)).value is not None:
            cell.hyperlink = link.url_or_path
    for top, bottom, left, right in old.merged_cells:
        new.merge_cells(start_row=top + 1, end_row=bottom, start_column=left + 1, end_column=right)
    if old.panes_are_frozen:
        new.freeze_panes = f"{get_column_letter(old.vert_split_pos + 1)}{old.horz_split_pos + 1}"
