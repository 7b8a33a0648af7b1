"""Writes rows to a file that appears only when it is whole, and whose cells no spreadsheet will run."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from memiml_app.files.sources import Grid
from memiml_core.types.errors import InvalidInputError

_ENDINGS = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,]*(e[+-]?\d+)?%?\s*", re.IGNORECASE)
_LONGEST_CELL = 32_767


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _ENDINGS:
        raise InvalidInputError(f"{path}: its name must end in one of {', '.join(_ENDINGS)}.")
    if not path.parent.is_dir():
        raise InvalidInputError(f"{path}: there is no folder {path.parent}.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file, readable by its owner alone, that takes the place of `path` if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".memiml-") as folder:
        partial = Path(folder, path.name)
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], like: Grid) -> None:
    """Separated text keeps the input's separator, and has a byte-order mark unless the input was plain UTF-8."""
    ending = path.suffix.lower()
    with replacing(path) as binary:
        if ending == ".xlsx":
            _write_sheet(binary, chain([header], rows))
            return
        is_marked = not like.is_plain_utf8 and "json" not in ending
        with io.TextIOWrapper(binary, "utf-8-sig" if is_marked else "utf-8", "backslashreplace", newline="") as file:
            if "json" in ending:
                _write_json(file, header, rows, as_list=ending == ".json")
            else:
                separator = "\t" if ending == ".tsv" else ";" if like.separator == ";" else ","
                csv.writer(file, delimiter=separator).writerows(map(_inert, row) for row in chain([header], rows))


def _write_json(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[Any]], as_list: bool) -> None:
    names = [name if name and header.index(name) == n else f"{name} (column {n + 1})" for n, name in enumerate(header)]
    file.write("[" * as_list)
    for number, row in enumerate(rows):
        line = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False, default=str)
        file.write(f"{',' * bool(number)}\n{line}" if as_list else f"{line}\n")
    file.write("\n]\n" * as_list)


def _write_sheet(file: IO[bytes], rows: Iterable[Sequence[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell(value: Any) -> Any:
        if not isinstance(value := _flat(value), str):
            return value
        if len(value) > _LONGEST_CELL:
            raise InvalidInputError(f"A cell has over {_LONGEST_CELL:,} characters, too many for .xlsx. Write a .csv.")
        made = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", value))
        made.data_type = "s"  # Even if it starts with "=".
        return made

    try:
        for row in rows:
            sheet.append([cell(value) for value in row])
    finally:
        book.save(file)  # This also removes openpyxl's own temporary file.


def _inert(value: Any) -> Any:
    value = _flat(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _flat(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "; ".join(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
