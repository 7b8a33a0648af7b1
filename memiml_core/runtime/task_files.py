"""Whole tasks as JSON Lines: what `memiml export` writes, and `memiml import` and `memiml-train` read.

An export is a header line, then a line for each task. A plain file has no header, and may instead have a line for
each example, with its `task` among the example's fields.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from memiml_core.types.config import Frozen
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Id, Kind, Label, TaggedExample, describe_errors
from memiml_core.types.labels import merged_spellings
from memiml_core.types.support_sets import kind_of, relabelled, support_set

VERSION = 3
"""Version 2 has no declarations, unlabelled texts, aspects or `voice`. Version 1 also has no `time` on examples."""


class Header(Frozen):
    format: Literal["memiml-export"] = "memiml-export"
    version: PositiveInt = VERSION
    tasks: NonNegativeInt


class WholeTask(Frozen):
    task: Id
    kind: Kind | None = None
    model: Id | None = Field(default=None, description="Null follows the service's default.")
    ttl_seconds: PositiveInt | None = None
    voice: Label | None = Field(default=None, exclude_if=lambda voice: voice is None)
    examples: list[TaggedExample]


def read_tasks(path: Path, stamp: bool = False) -> list[WholeTask]:
    """Checks the whole file. Each task comes back once, with its kind.

    With `stamp`, a plain file's dialogues and facts get the present time if they have none. An export's do not.
    """
    header, lines, tasks = None, 0, dict[str, WholeTask]()
    for number, fields in _lines(path):
        lines += 1
        if fields is None:  # A task that was erased during the export.
            continue
        try:
            if "format" in fields:
                if isinstance(version := fields.get("version"), int) and version > VERSION:
                    raise InvalidInputError(f"{path} has version {version}; this MemIML reads {VERSION}. Upgrade it.")
                header = Header.model_validate(fields)
                continue
            if "examples" not in fields:
                fields = {"task": fields.pop("task", None), "examples": [fields]}
            task = WholeTask.model_validate(fields)
        except ValidationError as error:
            raise InvalidInputError(f"{path}, line {number}: {describe_errors(error.errors())}") from None
        if (first := tasks.setdefault(task.task, task)) is not task:
            first.examples.extend(task.examples)
    if header and lines <= header.tasks:
        raise InvalidInputError(f"{path} is cut short: it has {lines - 1} of its {header.tasks} tasks.")
    return [_checked(path, _merged(task) if header else task, stamp and not header) for task in tasks.values()]


def _lines(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            try:
                fields = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InvalidInputError(f"{path}, line {number}: not JSON in UTF-8 ({type(error).__name__}).") from None
            if not isinstance(fields, dict | None):
                raise InvalidInputError(f"{path}, line {number}: each line must be an object with a `task`.")
            yield number, fields


def _merged(task: WholeTask) -> WholeTask:
    """An older service may have kept several spellings of one label."""
    names = merged_spellings(Counter(label for example in task.examples for label in example.label_set))
    return task.model_copy(update={"examples": [relabelled(example, names) for example in task.examples]})


def _checked(path: Path, task: WholeTask, stamp: bool) -> WholeTask:
    try:
        examples = support_set(task.examples, stamp=stamp)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}, task {task.task!r}: {error}") from None
    kind = kind_of(examples, task.kind) if examples else task.kind
    if kind is None or task.kind not in (None, kind):
        raise InvalidInputError(f"{path}, task {task.task!r}: `kind` must be that of its examples.")
    return task.model_copy(update={"kind": kind, "examples": examples})
