"""Reads a file's rows, whatever its format, without yet knowing which of them is the header."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

from bs4 import UnicodeDammit

from memiml_app import limits
from memiml_core.types.errors import InvalidInputError

_ESCAPED_FORMULA = re.compile(r"'\s*[=+\-@]")
TOO_LARGE = "It has too many rows, columns or sheets to upload. Send it with `memiml teach`."
_SEPARATORS = ",;\t|"
_ENCODING_SAMPLE = 16 * 2**20
_MOST_FIELDS = 256


class Limits(NamedTuple):
    rows: int
    columns: int
    sheets: int
    unzipped_bytes: int


UPLOAD_LIMITS = Limits(limits.EXAMPLES_PER_TASK, 256, 20, 2 * limits.UPLOAD_BYTES)


@dataclass(frozen=True)
class Source:
    name: str
    open: Callable[[], IO[bytes]]
    limits: Limits | None = None

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(str(path), lambda: path.open("rb"))

    @property
    def ending(self) -> str:
        return self.name.rpartition(".")[2].lower()


class Row(NamedTuple):
    place: str
    """As in "row 7", the way that the file's own program counts."""
    cells: list[Any]


class Grid(NamedTuple):
    """One way to see a file as rows: with one separator, or through one sheet."""

    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None
    separator: str | None = None
    is_plain_utf8: bool = True
    is_json: bool = False


def grids_of(source: Source, encoding: str | None) -> list[Grid]:
    if source.ending in ("xlsx", "xlsm"):
        with _workbook(source) as book:
            names = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return [Grid(partial(_sheet_rows, source, name), name, is_plain_utf8=False) for name in names]
    if source.ending not in ("csv", "tsv", "txt", "json", "jsonl", "ndjson"):
        raise InvalidInputError("Its name must end in .csv, .tsv, .xlsx, .json or .jsonl. Save it as one of those.")
    with source.open() as file:
        sample = file.read(_ENCODING_SAMPLE)
    if len(sample) == _ENCODING_SAMPLE:  # End on a whole character, in UTF-16 too.
        sample = sample[: (end := sample.rfind(b"\n") + 1)] + b"\0" * (end % 2)
    encoding = encoding or UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
    lines = partial(_lines, source, encoding)
    if "json" in source.ending:
        return [Grid(partial(_json_rows, partial(_records, lines, source.ending == "json")), is_json=True)]
    is_plain = encoding == "utf-8" and not sample.startswith(b"\xef\xbb\xbf")
    separators = sorted(_SEPARATORS, key=lambda separator: separator != ("\t" if source.ending == "tsv" else ","))
    return [Grid(partial(_separated_rows, lines, each), separator=each, is_plain_utf8=is_plain) for each in separators]


def _lines(source: Source, encoding: str) -> Iterator[str]:
    try:
        with source.open() as binary, io.TextIOWrapper(binary, encoding, newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except (UnicodeError, LookupError):
        raise InvalidInputError(f"It cannot be read as {encoding}. Save it as UTF-8, or give --encoding.") from None


def _separated_rows(lines: Callable[[], Iterator[str]], separator: str) -> Iterator[Row]:
    csv.field_size_limit(2**24)
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True), 1):
            yield Row(f"row {number}", [cell[1:] if _ESCAPED_FORMULA.match(cell) else cell for cell in cells])
    except csv.Error as error:
        raise InvalidInputError(
            f"row {number + 1}: a quotation mark is not closed, or text follows a closing one ({error}). Put the whole "
            'cell in quotation marks, and double those inside it: "a ""good"" film".'
        ) from None


@contextmanager
def _workbook(source: Source) -> Iterator[Any]:
    from openpyxl import load_workbook

    with source.open() as file:
        try:
            if bounds := source.limits:
                parts = ZipFile(file).infolist()
                if sum(part.file_size for part in parts) > bounds.unzipped_bytes:
                    raise InvalidInputError(TOO_LARGE)
            with warnings.catch_warnings(action="ignore"):
                book = load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                if bounds and len(book.worksheets) > bounds.sheets:
                    raise InvalidInputError(TOO_LARGE)
                yield book
        except InvalidInputError:
            raise
        except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
            raise InvalidInputError(
                f"It is not an .xlsx workbook, or is damaged or has a password ({type(error).__name__})."
            ) from None


def _sheet_rows(source: Source, name: str) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    with _workbook(source) as book:
        sheet = book[name]
        sheet.reset_dimensions()  # Some programs record the wrong size.
        for number, cells in enumerate(
            sheet.iter_rows(max_col=source.limits and source.limits.columns, values_only=True), 1
        ):
            yield Row(f"row {number}", [unescape(cell) if isinstance(cell, str) else cell for cell in cells])


def _records(lines: Callable[[], Iterator[str]], is_document: bool) -> Iterator[tuple[str, Any]]:
    """The values in JSON Lines, or the items of a document's one list."""
    decoder, blanks = json.JSONDecoder(), re.compile(r"\s*")
    for line, text in enumerate(["".join(lines())] if is_document else lines(), start=1):
        position = count = 0
        while (gap := blanks.match(text, position)) and gap.end() < len(text):
            try:
                value, position = decoder.raw_decode(text, gap.end())
            except json.JSONDecodeError as error:
                where = f"line {error.lineno if is_document else line}, column {error.colno}"
                raise InvalidInputError(f"{where}: not valid JSON: {error.msg}.") from None
            except (RecursionError, ValueError):
                raise InvalidInputError(f"line {line}: nested too deeply, or with too long a number.") from None
            if isinstance(value, dict) and value.get("format") == "memiml-export":
                raise InvalidInputError("It is an export. Load it with `memiml import`.")
            if isinstance(value, dict) and is_document:
                value = next(
                    (value[key] for key in value if key.lower() in ("examples", "data", "rows", "items")), value
                )
            for record in value if isinstance(value, list) else [value]:
                count += 1
                yield f"item {count}" if is_document else f"line {line}", record


def _json_rows(records: Callable[[], Iterator[tuple[str, Any]]]) -> Iterator[Row]:
    """A header of all the records' fields, then the records."""

    def fields(place: str, record: Any) -> dict[str, Any]:
        if not isinstance(record, dict | str):
            raise InvalidInputError(f'{place}: expected an object, such as {{"text": ..., "label": ...}}.')
        return record if isinstance(record, dict) else {"text": record}

    columns = {name: None for entry in records() for name in fields(*entry)}
    if len(columns) > _MOST_FIELDS:
        raise InvalidInputError(f"Its records have over {_MOST_FIELDS} different fields. Give each the same ones.")
    yield Row("the field names", list(columns))
    for place, record in records():
        yield Row(place, list(map(fields(place, record).get, columns)))
