"""What every format's reader returns."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from memiml_app.files.sources import TextFile

HEADER_WITHIN = 50


class Row(NamedTuple):
    place: str
    """As in "row 7", the way that the file's own program counts."""
    cells: list[Any]


class Grid(NamedTuple):
    """One way to see a file as rows: with one separator, or through one sheet."""

    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None
    separator: str | None = None
    text: TextFile | None = None
    has_fields: bool = False
    """The format names its fields, as JSON does, so the first row is the header."""
