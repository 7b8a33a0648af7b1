"""What the writers share."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from memiml_app.files.grids.base import Row
from memiml_core.types.errors import InvalidInputError

_LONGEST_CELL = 32_767
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Answered(NamedTuple):
    number: int
    """The row's number in its grid, from 1."""
    row: Row
    cells: list[Any]
    """One for each added column."""


class Added(NamedTuple):
    """The columns to add to a table."""

    types: dict[str, type]
    """By heading: `str`, `float`, `bool` or `list`."""
    rows: Iterator[Answered]
    """In the table's order."""


def flat(value: Any) -> Any:
    """A list or an object as the text of one cell."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "; ".join(value)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def distinct(header: Sequence[str]) -> list[str]:
    """Field names for a header, in which a heading may be blank or repeated."""
    return [name if name and header.index(name) == n else f"{name} (column {n + 1})" for n, name in enumerate(header)]


def workbook_text(text: str) -> str:
    """Escapes what XML cannot hold, as Excel does."""
    if len(text) > _LONGEST_CELL:
        raise InvalidInputError(f"A cell has over {_LONGEST_CELL:,} characters, too many for .xlsx. Write a .csv.")
    return _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
