"""Writes a table with its answers, and the file of its least certain rows, in the format that the name asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from memiml_app.files.output.cells import Added, Answered
from memiml_app.files.output.new_workbook import write_workbook
from memiml_app.files.output.records import write_json, write_parquet
from memiml_app.files.output.separated import style_of, with_columns, write_separated
from memiml_app.files.tables import Table
from memiml_core.tables.columns import as_text, folded
from memiml_core.types.errors import InvalidInputError

_SEPARATED = ("csv", "tsv", "txt")
_EDITABLE = (*_SEPARATED, "xlsx", "json", "jsonl")
_ONLY_AS_COPIES = ("xlsm", "ods")
_WHOLE_WORKBOOKS = (("xlsx", "xlsx"), ("xlsm", "xlsm"), ("ods", "ods"), ("xls", "xlsx"))
_READ_BY_TEACH = ("text", "label", "labels", "messages", "conversations")


def check_ending(path: Path, source: Path | None = None) -> None:
    """`source` is the input, if `path` is to be its labelled copy."""
    endings = [*_EDITABLE, *(["parquet", *{_ending(source)} & {*_ONLY_AS_COPIES}] if source else [])]
    if _ending(path) not in endings:
        raise InvalidInputError(f"{path}: its name must end in one of {', '.join(f'.{name}' for name in endings)}.")


def write_labelled(file: IO[bytes], path: Path, table: Table, added: Added, notes: list[str]) -> None:
    ending = _ending(path)
    if (table.source.ending, ending) in _WHOLE_WORKBOOKS:
        from memiml_app.files.output import old_workbook, same_ods, same_workbook  # Importing openpyxl is slow.

        if table.source.ending == "xls":
            table = replace(table, source=old_workbook.as_xlsx(table.source))
            notes.append(f"{path} has formulas' values, and no charts. To keep those, save the input as .xlsx.")
        add_columns = same_ods.add_columns if ending == "ods" else same_workbook.add_columns
        return add_columns(file, table, added)
    if ending == "parquet":
        return write_parquet(file, table, added)
    if ending in _SEPARATED and table.grid.separator:
        return write_separated(file, with_columns(table, added), style_of(table, ending), notes)
    if ending == "xlsx" and table.grid.sheet:
        advice = f"name the output .{table.source.ending}"
        notes.append(f"{path} holds the values of one sheet. To keep the whole workbook, {advice}.")
    rows = ([*answered.row.cells, *answered.cells] for answered in added.rows)
    return _write_rows(file, ending, table, [*table.header, *added.types], rows, notes)


def write_review(
    file: IO[bytes],
    path: Path,
    table: Table,
    text_at: int,
    names: Sequence[str],
    rows: Sequence[Answered],
    notes: list[str],
) -> None:
    """`teach` must find the text and the corrected label here, so the input's columns give up those names."""
    taken = {*_READ_BY_TEACH, *map(folded, names)}
    header = [f"input_{name}" if folded(name) in taken else name for name in table.header]
    header[text_at] = "text"
    cells = (
        [*row.cells[:text_at], as_text(row.cells[text_at]), *row.cells[text_at + 1 :], *answers]
        for _, row, answers in rows
    )
    _write_rows(file, _ending(path), table, [*header, *names], cells, notes)


def _write_rows(
    file: IO[bytes], ending: str, like: Table, header: Sequence[str], rows: Iterator[Sequence[Any]], notes: list[str]
) -> None:
    if ending == "xlsx":
        write_workbook(file, header, rows)
    elif ending in _SEPARATED:
        write_separated(file, chain([header], rows), style_of(like, ending), notes)
    else:
        write_json(file, header, rows, as_list=ending == "json")


def _ending(path: Path) -> str:
    return path.suffix[1:].lower()
