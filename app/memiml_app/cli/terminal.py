"""What the client commands share: their common options, and how they show things."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer
from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from tabulate import tabulate
from wcwidth import wcswidth

from memiml_app.client import Client
from memiml_app.files.options import ReadOptions
from memiml_core.types.errors import MemimlError
from memiml_core.types.examples import describe_errors

Task = Annotated[str, typer.Argument(help="The task's id.", metavar="TASK")]
Url = Annotated[str, typer.Option(envvar="MEMIML_URL", help="The service's address.")]
Key = Annotated[str | None, typer.Option("--api-key", envvar="MEMIML_API_KEY", help="Better given as the variable.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TextColumn = Annotated[str | None, typer.Option(help="The texts' column, if its name is unusual.")]
AspectColumn = Annotated[str | None, typer.Option(help="The column that says what in each text to judge.")]
LabelColumn = Annotated[str | None, typer.Option(help="The labels' column, if its name is unusual.")]
LabelSeparator = Annotated[str | None, typer.Option(help="Splits a cell into several labels.")]
LabelNames = Annotated[str | None, typer.Option(help="Names for the labels 0, 1, 2..., joined by commas.")]
SkipUnlabelled = Annotated[bool, typer.Option("--skip-unlabelled", help="Leave out rows with no label.")]
Header = Annotated[bool | None, typer.Option("--header/--no-header", help="Whether the first row names the columns.")]
Sheet = Annotated[str | None, typer.Option(help="Which sheet of a workbook.")]
Encoding = Annotated[str | None, typer.Option(help="A text file's encoding, if it is detected wrongly.")]

BATCH_BYTES = 4 * 2**20
_PIPED_WIDTH = 200
_GAP, _NARROWEST = 4, 12
"""Columns are two spaces apart, and a heading gets two more."""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@contextmanager
def connected(url: str, key: str | None) -> Iterator[Client]:
    try:
        with Client(url, key) as client:
            yield client
    except ValidationError as error:
        fail(describe_errors(error.errors()))
    except (MemimlError, OSError) as error:
        fail(str(error) + (" Here, set MEMIML_API_KEY to that secret." * (getattr(error, "status", 0) == 401)))


def read_options(context: typer.Context) -> ReadOptions:
    """Those of the command's options that say how to read a file."""
    given = {name: context.params.get(name, "") for name in ReadOptions.model_fields}
    return ReadOptions(**{name: value for name, value in given.items() if value != ""})


def fail(message: str) -> NoReturn:
    note(f"Error: {message}")
    raise typer.Exit(1)


def plain(text: str) -> str:
    """Users' text must not be able to steer the terminal."""
    return _CONTROL.sub("\ufffd", text)


def note(message: str) -> None:
    typer.echo(plain(message), err=True)


def say(message: str, end: str = "\n") -> None:
    typer.echo(plain(message) + end, nl=False)


def show_json(value: Any) -> None:
    typer.echo(json.dumps(value, default=to_jsonable_python))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The widest columns wrap, so that the table fits."""
    cells = [[plain("" if cell is None else str(cell)).expandtabs() for cell in row] for row in rows]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPED_WIDTH
    widths = _fitting([header, *cells], room) if cells else None
    say(tabulate(cells, list(map(plain, header)), disable_numparse=True, maxcolwidths=widths))


def _fitting(rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """Each column's width. The narrow ones keep theirs, and the others share the rest."""
    needs = [max(1, *map(wcswidth, "\n".join(column).split("\n"))) + _GAP for column in zip(*rows, strict=True)]
    for placed, at in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        needs[at] = min(needs[at], max(_NARROWEST, room // (len(needs) - placed)))
        room -= needs[at]
    return [need - _GAP for need in needs]


def progress() -> Progress:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


@contextmanager
def resumable(so_far: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except (MemimlError, KeyboardInterrupt):
        note(f"Interrupted after {so_far()}. It is safe to run the same command again: nothing is added twice.")
        raise
