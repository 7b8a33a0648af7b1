"""Writes a table with its answers, and the file of its least certain rows, in the format that the name asks for."""

from collections.abc import Iterator, Sequence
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
_READ_BY_TEACH = ("text", "label", "labels", "messages", "conversations")


def check_ending(path: Path, source: Path | None = None) -> None:
    """`source` is the input, if `path` is to be its labelled copy."""
    endings = [*_EDITABLE, *(["parquet", *["xlsm"] * (_ending(source) == "xlsm")] if source else [])]
    if _ending(path) not in endings:
        raise InvalidInputError(f"{path}: its name must end in one of {', '.join(f'.{name}' for name in endings)}.")


def write_labelled(file: IO[bytes], path: Path, table: Table, added: Added, notes: list[str]) -> None:
    ending = _ending(path)
    if ending in ("xlsx", "xlsm") and ending == table.source.ending:
        from memiml_app.files.output.same_workbook import add_columns  # It imports openpyxl, which is slow.

        return add_columns(file, table, added)
    if ending == "parquet":
        return write_parquet(file, table, added)
    if ending in _SEPARATED and table.grid.separator:
        return write_separated(file, with_columns(table, added), style_of(table, ending), notes)
    if ending == "xlsx" and table.grid.sheet:
        advice = "name the output .xlsm" if table.source.ending == "xlsm" else "save the input as .xlsx"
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
