"""`memiml export` and `memiml import`"""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from memiml_app.cli.terminal import AsJson, Key, Url, connected, note, progress, resumable, say, show_json
from memiml_app.client import DEFAULT_URL, Client, ServiceError
from memiml_app.files.writing import check_replaceable, replacing_unedited
from memiml_core.runtime.task_files import Header, WholeTask, read_tasks
from memiml_core.types.errors import InvalidInputError, TaskConflictError


def export(
    tasks: Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", show_default="every task")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", show_default="standard output")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file even if edited.")] = False,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Write tasks and their examples as JSON Lines, each at one revision."""
    with connected(url, api_key) as client:
        if output:
            check_replaceable(output, overwrite)
        names = list(dict.fromkeys(tasks or (info.task for info in client.tasks())))
        destination = replacing_unedited(output, overwrite) if output else nullcontext(sys.stdout.buffer)
        with destination as file, progress() as bars:
            file.write(f"{Header(tasks=len(names)).model_dump_json()}\n".encode())
            for name in bars.track(names, description="Exporting"):
                file.write(f"{_snapshot(client, name, required=bool(tasks))}\n".encode())
    if output:
        show_json({"output": str(output), "tasks": len(names)}) if as_json else say(
            f"Wrote {_count(names)} to {output}."
        )


def import_tasks(
    file: Annotated[Path, typer.Argument(help="An export, or a plain file of tasks.", metavar="FILE")],
    merge: Annotated[bool, typer.Option("--merge", help="Add to tasks that hold other examples.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Erase those other examples.")] = False,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Load tasks from an export. The whole file is checked first, and no task is left half loaded."""
    with connected(url, api_key) as client:
        if merge and replace:
            raise InvalidInputError("Give --merge or --replace, not both.")
        tasks, done = read_tasks(file, stamp=True), 0
        if not (merge or replace) and (clashing := [task.task for task in tasks if _holds_others(client, task)]):
            raise TaskConflictError(
                f"The service holds other examples in {_count(clashing)} of this file, such as {clashing[0]!r}. "
                "Nothing was imported. Give --merge to keep those, or --replace to erase them."
            )
        with progress() as bars, resumable(lambda: f"{done:,} of {_count(tasks)}"):
            for task in bars.track(tasks, description="Importing"):
                client.import_task(task, replace=replace)
                done += 1
    examples = sum(len(task.examples) for task in tasks)
    summary = f"Imported {_count(tasks)}, with {examples:,} examples."
    show_json({"tasks": len(tasks), "examples": examples}) if as_json else say(summary)


def _snapshot(client: Client, name: str, required: bool) -> str:
    try:
        return client.export_task(name).model_dump_json()
    except ServiceError as error:
        if required or error.status != 404:
            raise
        note("A task was erased during the export, and is left out.")
        return "null"


def _holds_others(client: Client, task: WholeTask) -> bool:
    """Examples that the file has too are no clash, so an import can be run again."""
    if not (info := client.find(task.task)) or not info.total:
        return False
    ours = {example.identity: (example.content(), example.label_set) for example in task.examples}
    return any(ours.get(e.identity) != (e.content(), e.label_set) for e in client.examples(task.task))


def _count(tasks: Sequence[object]) -> str:
    return f"{len(tasks):,} task{'s' * (len(tasks) != 1)}"
