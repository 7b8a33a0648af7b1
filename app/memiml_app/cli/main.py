"""The `memiml` command."""

import asyncio
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import ValidationError

from memiml_app.cli import chat, predict, tasks, teach, transfer
from memiml_app.cli.terminal import fail
from memiml_app.settings import Settings, core_quota
from memiml_app.telemetry import logs
from memiml_core.types.errors import MemimlError
from memiml_core.types.examples import describe_errors

# Tracebacks must not show local variables: those hold keys and users' text.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main(context: typer.Context) -> None:
    """Few-shot text classification and personalised dialogue, as a service."""
    # These signals end Python on the spot. As a Ctrl-C they let it close the store, and remove half-written files.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL and threading.current_thread() is threading.main_thread():
            signal.signal(number, signal.default_int_handler)
            context.call_on_close(partial(signal.signal, number, signal.SIG_DFL))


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
    dialogue_model: Annotated[
        str | None, typer.Option(help="dialogue, or dialogue-large for a GPU.", show_default="dialogue")
    ] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.", show_default="auto")] = None,
    precision: Annotated[
        Literal["auto", "fp32"] | None,
        typer.Option(help="auto is the fastest that agrees with fp32.", show_default="auto"),
    ] = None,
    cache_mb: Annotated[float | None, typer.Option(help="Memory for adapted tasks.", show_default="512")] = None,
    queue_size: Annotated[
        int | None, typer.Option(help="Model work that may wait, before 429s.", show_default="512")
    ] = None,
    rate_limit: Annotated[float | None, typer.Option(help="A tenant's requests a second.", show_default="5000")] = None,
    max_tasks: Annotated[int | None, typer.Option(help="A tenant's tasks.", show_default="1000000")] = None,
    log_requests: Annotated[bool | None, typer.Option("--log-requests", help="Log every request.")] = None,
) -> None:
    """Start the service. Each option is also a variable: --port is MEMIML_PORT, and so on."""
    try:
        settings = Settings(**{name: value for name, value in context.params.items() if value not in (None, ())})
    except ValidationError as error:
        fail(describe_errors(error.errors()))
    # By default torch's idle threads spin for milliseconds, on cores that the encoder and other replicas need.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    # The libraries count the host's cores. More threads than a container's quota would use it up and be throttled.
    if (cores := core_quota()) and cores < len(os.sched_getaffinity(0)):
        for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
            os.environ.setdefault(name, str(cores))
    gc.disable()  # Until the models are loaded, collections would only walk objects that stay.
    # Imported here, so that --help and a wrong setting do not wait for torch.
    from memiml_app.http import server

    logs.install()
    run = asyncio.run
    if sys.platform != "win32":
        import uvloop

        run = uvloop.run
    try:
        with suppress(KeyboardInterrupt):
            run(server.serve(settings))
    except MemimlError as error:
        fail(str(error))
    finally:
        gc.enable()


@app.command()
def download(
    bundles: Annotated[
        list[str] | None, typer.Argument(metavar="[BUNDLE]...", show_default="the shipped ones but dialogue-large")
    ] = None,
) -> None:
    """Fetch the models' backbones now, for a later start with no network."""
    from memiml_core.backbones.loading import download
    from memiml_core.runtime.bundle import Bundle, shipped_names

    try:
        for source in bundles or [name for name in shipped_names() if name != "dialogue-large"]:
            for backbone in Bundle.open(source).manifest.model.backbones:
                typer.echo(f"{backbone.name}: {download(backbone)}")
    except MemimlError as error:
        fail(str(error))


app.command()(teach.teach)
app.command()(predict.predict)
app.command()(chat.chat)
app.add_typer(tasks.app, name="tasks")
app.command()(transfer.export)
app.command("import")(transfer.import_tasks)
