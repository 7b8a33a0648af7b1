"""What the client commands share: their common options, and how they show things."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer
from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from memiml_app.client import Client
from memiml_core.types.errors import MemimlError
from memiml_core.types.examples import describe_errors

Task = Annotated[str, typer.Argument(help="The task's id.", metavar="TASK")]
Url = Annotated[str, typer.Option(envvar="MEMIML_URL", help="The service's address.")]
Key = Annotated[str | None, typer.Option("--api-key", envvar="MEMIML_API_KEY", help="Better given as the variable.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TextColumn = Annotated[str | None, typer.Option(help="The texts' column, if its name is unusual.")]
Sheet = Annotated[str | None, typer.Option(help="Which sheet of a workbook.")]
Encoding = Annotated[str | None, typer.Option(help="A text file's encoding, if it is detected wrongly.")]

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
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain("" if cell is None else str(cell))) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def progress() -> Progress:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
