"""The `memiml` command."""

import asyncio
import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from pydantic import ValidationError

from memiml_app.settings import Settings
from memiml_core.errors import MemimlError
from memiml_core.examples import describe_errors

# Tracebacks must not show local variables: those hold keys and users' text.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Few-shot text classification and personalised dialogue, as a service."""


@app.command()
def serve(
    context: typer.Context,
    host: Annotated[
        str | None, typer.Option(help="Any but loopback needs MEMIML_API_KEYS.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Where SQLite keeps tasks.", show_default="your data folder")
    ] = None,
    redis_url: Annotated[str | None, typer.Option(help="Keep tasks in this Redis instead of SQLite.")] = None,
    disposable: Annotated[bool | None, typer.Option("--disposable", help="Accept a Redis that can lose data.")] = None,
    bundle: Annotated[
        list[str] | None, typer.Option(help="A bundle to serve as its kind's default. Repeatable.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.", show_default="auto")] = None,
    cache_mb: Annotated[float | None, typer.Option(help="Memory for adapted tasks.", show_default="512")] = None,
    queue_size: Annotated[
        int | None, typer.Option(help="Model work that may wait, before 429s.", show_default="512")
    ] = None,
) -> None:
    """Start the service. Each option is also a variable: --port is MEMIML_PORT, and so on."""
    try:
        settings = Settings(**{name: value for name, value in context.params.items() if value not in (None, ())})
    except ValidationError as error:
        _fail(describe_errors(error.errors()))
    logging.basicConfig(format="%(levelname)s:     %(message)s")
    logging.getLogger("memiml").setLevel(logging.INFO)
    # Imported here, so that --help and a wrong setting do not wait for torch.
    from memiml_app import server

    run = asyncio.run
    if sys.platform != "win32":
        import uvloop

        run = uvloop.run
    try:
        with suppress(KeyboardInterrupt):
            run(server.serve(settings))
    except MemimlError as error:
        _fail(str(error))


def _fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
