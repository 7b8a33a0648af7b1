"""A task's examples as a file: a table for people, or a backup in the format of `memiml export`."""

import io
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Literal

from fastapi import APIRouter, Response

from memiml_app.files.output.new_workbook import write_workbook
from memiml_app.files.output.separated import Style, write_separated
from memiml_app.http.console.reading import on_a_thread
from memiml_app.http.routes.context import App, Route, Task
from memiml_app.store.base import Snapshot
from memiml_core.runtime.task_files import Header, WholeTask
from memiml_core.types.examples import EXAMPLE, Declaration, Dialogue, Example, Fact, Kind, Unlabelled

router = APIRouter(route_class=Route)

Format = Literal["xlsx", "csv", "jsonl"]

_FOR_EXCEL = Style(",", "utf-8-sig", "\r\n", ".")
_COLUMNS = (
    *("text", "aspect", "label", "labels", "picked_for_review", "label description", "unlabelled"),
    *("conversation", "speaker", "message", "fact", "time"),
)
"""Named as an upload looks for them. A file has those that its examples use."""


@router.get("/download")
async def download(app: App, ref: Task, format: Format) -> Response:
    async with app.states.whole(ref, app.states.existing(ref, await app.states.record(ref)), "export") as snapshot:
        content = await on_a_thread(app, ref, lambda: _written(ref.task, snapshot, format))
    return Response(content, media_type="application/octet-stream", headers={"Cache-Control": "no-store"})


def _written(task: str, snapshot: Snapshot, format: Format) -> bytes:
    examples = [EXAMPLE.validate_json(row.example) for _, row in sorted(snapshot.examples.items())]
    if format == "jsonl":
        settings = snapshot.record.model_dump(include=set(WholeTask.model_fields))
        whole = WholeTask(task=task, examples=examples, **settings)
        return f"{Header(tasks=1).model_dump_json()}\n{whole.model_dump_json()}\n".encode()
    records = [record for example in sorted(examples, key=_place) for record in _records(example, snapshot.record.kind)]
    header = [name for name in _COLUMNS if any(name in record for record in records)] or ["text"]
    rows: Iterator[Sequence[Any]] = ([record.get(name) for name in header] for record in records)
    file = io.BytesIO()
    if format == "xlsx":
        write_workbook(file, header, rows)
    else:
        write_separated(file, chain([header], rows), _FOR_EXCEL, [])
    return file.getvalue()


def _place(example: Example) -> tuple[bool, bool, tuple[str, ...], float]:
    """Declarations come first, then the examples by label or by time, then the pile."""
    seconds = example.seconds if isinstance(example, Dialogue | Fact) else 0
    return not isinstance(example, Declaration), isinstance(example, Unlabelled), example.label_set, seconds


def _records(example: Example, kind: Kind) -> list[dict[str, Any]]:
    fields = example.model_dump(mode="json", exclude={"id"})
    if isinstance(example, Declaration):
        return [
            {"labels" if kind == "multilabel" else "label": example.label, "label description": example.description}
        ]
    if not isinstance(example, Dialogue):
        return [fields | {"labels": "[]"} if fields.get("labels") == [] else fields]  # A blank cell is not "none".
    said = ({"speaker": message.role, "message": message.content} for message in example.messages)
    return [{"conversation": example.id, "time": fields.get("time")} | message for message in said]
