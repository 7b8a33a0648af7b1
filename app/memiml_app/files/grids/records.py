"""Formats that name their fields: JSON, JSON Lines and Parquet."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

from memiml_app.files.grids.base import Grid, Row
from memiml_app.files.sources import Source, TextFile
from memiml_core.types.errors import InvalidInputError

Records = Callable[[], Iterator[tuple[str, Any]]]
"""Gives each record with its place, as often as it is called."""

_MOST_FIELDS = 256
_LIST_FIELDS = ("examples", "data", "rows", "items")
_DECODER, _BLANKS = json.JSONDecoder(), re.compile(r"\s*")


class JsonFile:
    """JSON Lines are streamed. A document is parsed once."""

    def __init__(self, text: TextFile) -> None:
        self._text, self._is_document = text, text.source.ending == "json"

    def records(self) -> Iterator[tuple[str, Any]]:
        """The values in JSON Lines, or the items of a document's one list."""
        if not self._is_document:
            for line, text in enumerate(self._text.lines(), start=1):
                yield from ((f"line {line}", record) for value in _values(text, line) for record in _items(value))
            return
        lists = (_items(_unwrapped(value)) for value in self._document)
        yield from ((f"item {n}", record) for n, record in enumerate((r for items in lists for r in items), start=1))

    @property
    def is_request(self) -> bool:
        """Whether it is the body of a request to teach, in which `labels` always means a multi-label task."""
        return self._is_document and any(isinstance(v, dict) and "examples" in v for v in self._document[:1])

    @cached_property
    def _document(self) -> list[Any]:
        return list(_values(self._text.read(), 1))


def _values(text: str, first_line: int) -> Iterator[Any]:
    position = 0
    while (gap := _BLANKS.match(text, position)) and gap.end() < len(text):
        try:
            value, position = _DECODER.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            line = first_line + text.rstrip().count("\n", 0, error.pos)
            raise InvalidInputError(f"line {line}, column {error.colno}: not valid JSON: {error.msg}.") from None
        except (RecursionError, ValueError):
            raise InvalidInputError(f"line {first_line}: nested too deeply, or with too long a number.") from None
        if isinstance(value, dict) and value.get("format") == "memiml-export":
            raise InvalidInputError("It is an export. Load it with `memiml import`.")
        yield value


def _unwrapped(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return next((value[key] for key in value if key.lower() in _LIST_FIELDS and isinstance(value[key], list)), value)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def records_grid(records: Records, text: TextFile | None = None) -> Grid:
    """A header of all the records' fields, then the records."""

    @cache
    def columns() -> list[str]:
        names = {name: None for entry in records() for name in _fields(*entry)}
        if len(names) > _MOST_FIELDS:
            raise InvalidInputError(f"Its records have over {_MOST_FIELDS} different fields. Give each the same ones.")
        return list(names)

    def rows() -> Iterator[Row]:
        yield Row("the field names", names := columns())
        for place, record in records():
            yield Row(place, list(map(_fields(place, record).get, names)))

    return Grid(rows, text=text, has_fields=True)


def _fields(place: str, record: Any) -> dict[str, Any]:
    if not isinstance(record, dict | str):
        raise InvalidInputError(f'{place}: expected an object, such as {{"text": ..., "label": ...}}.')
    return record if isinstance(record, dict) else {"text": record}


def parquet_grid(source: Source) -> Grid:
    return Grid(partial(_parquet_rows, source), has_fields=True)


@contextmanager
def parquet_file(source: Source) -> Iterator[Any]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with source.open() as file:
        try:
            yield ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InvalidInputError(f"It is not a Parquet file, or is damaged ({type(error).__name__}).") from None


def _parquet_rows(source: Source) -> Iterator[Row]:
    import pyarrow

    def values(column: Any) -> Any:
        if pyarrow.types.is_timestamp(column.type):  # Python's times have no nanoseconds.
            column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
        return column.to_pylist()

    with parquet_file(source) as file:
        source.check_size(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
        source.check_size(unzipped_bytes=sum(max(c.total_uncompressed_size, c.num_values) for c in chunks))
        yield Row("the field names", file.schema_arrow.names)
        number = size = 0
        # Parquet stores a repeated text once, so an upload is measured again as it unpacks, a few rows at a time.
        for batch in file.iter_batches(8 if source.limits else 2048, use_threads=False):
            columns = [c.dictionary_decode() if pyarrow.types.is_dictionary(c.type) else c for c in batch.columns]
            source.check_size(unzipped_bytes=(size := size + sum(column.nbytes for column in columns)))
            for cells in zip(*map(values, columns), strict=True):
                yield Row(f"row {(number := number + 1)}", list(cells))
