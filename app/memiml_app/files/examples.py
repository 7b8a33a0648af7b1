"""Turns a file of any format into examples, or says which row is wrong and why."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from memiml_app.files.layouts.choosing import read_any
from memiml_app.files.options import Reading, ReadOptions
from memiml_app.files.sources import Source, naming
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import EXAMPLE, Example, Kind, describe_errors
from memiml_core.types.support_sets import support_set


class FileExamples(NamedTuple):
    examples: list[Example]
    places: list[str]
    notes: list[str]


def read_examples(
    source: Source, how: ReadOptions, known_labels: Mapping[str, int] | None = None, kind: Kind | None = None
) -> FileExamples:
    """`known_labels`, with their counts, and `kind` are the task's. They settle what the file leaves open."""
    reading = Reading(how, dict(known_labels or {}), kind, [])
    with naming(source):
        if not (found := read_any(source, reading)):
            raise InvalidInputError(" ".join(["It has no examples.", *(n for n in reading.notes if "Left out" in n)]))
        source.check_size(rows=len(found))
        try:
            examples = support_set(fields for _, fields in found)
        except InvalidInputError as error:
            raise InvalidInputError(with_places(str(error), [place for place, _ in found])) from None
    first: dict[str, str] = {}
    for place, fields in found:
        first.setdefault(EXAMPLE.validate_python(fields).identity, place)
    if repeats := len(found) - len(examples):
        reading.notes.append(f"Left out {repeats:,} that repeat an earlier example.")
    return FileExamples(examples, [first[example.identity] for example in examples], list(dict.fromkeys(reading.notes)))


def read_file(path: str | Path, **options: Any) -> FileExamples:
    """Reads a file or folder as `memiml teach` does, with that command's options as keywords."""
    try:
        how = ReadOptions(**options)
    except ValidationError as error:
        raise InvalidInputError(describe_errors(error.errors())) from None
    return read_examples(Source.at(Path(path)), how)


def with_places(message: str, places: Sequence[str]) -> str:
    """Rewrites `examples[3].text` as, for one, `row 5, text`."""
    return re.sub(r"examples\[(\d+)\](\.(?=\w))?", lambda match: places[int(match[1])] + ", " * bool(match[2]), message)
