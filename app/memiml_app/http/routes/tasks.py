"""Teaching, listing, changing and erasing tasks."""

import asyncio
import io
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from pydantic import Field

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_app.files.examples import read_examples
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import UPLOAD_LIMITS, Source
from memiml_app.http.routes.context import BEARER, REFUSALS, App, Route, Task, Tenant, unless_abandoned
from memiml_app.http.schemas import (
    ExamplePage,
    RelabelRequest,
    SupportRequest,
    SupportResponse,
    TaskInfo,
    TaskPage,
    TaskRequest,
    UploadResponse,
)
from memiml_app.service.assembly import Service
from memiml_app.store.base import PAGE_BYTES, Record, TaskRef
from memiml_core.types.examples import EXAMPLE, ID_PATTERN, Example

router = APIRouter(prefix="/tasks", tags=["tasks"], responses=REFUSALS, dependencies=[BEARER], route_class=Route)

Limit = Annotated[int, Query(ge=1, le=limits.PAGE_SIZE)]
Cursor = Annotated[str, Query(pattern=f"^$|{ID_PATTERN}", description="The last page's `next`.")]


class Upload(ReadOptions):
    name: str = Field(max_length=255, description="The file's name, or only its ending.", examples=[".csv"])


@router.post("/{id}/support")
async def teach(request: Request, app: App, ref: Task, body: SupportRequest) -> SupportResponse:
    """Adds examples, making the task if it is new. All are stored durably, or none."""
    return await unless_abandoned(request, _teach(app, ref, body.examples, await app.states.record(ref)))


@router.post("/{id}/upload", openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}})
async def upload(request: Request, app: App, ref: Task, how: Annotated[Upload, Query()]) -> UploadResponse:
    """Adds the examples in a table, or a chat app's or a tool's export, which is the body. See `memiml teach`."""
    record = await app.states.record(ref)
    if len(content := await request.body()) > limits.UPLOAD_BYTES:
        raise TooLargeError(f"The file is over {limits.UPLOAD_BYTES // 2**20} MiB. Send it with `memiml teach`.")
    source = Source(how.name, lambda: io.BytesIO(content), UPLOAD_LIMITS)
    async with app.teaching.turn(TaskRef(ref.tenant, "")):  # Or one tenant's files could take every thread.
        labels, kind = (record.labels, record.kind) if record else (None, None)
        found = await asyncio.to_thread(read_examples, source, how, labels, kind)
    taught = await unless_abandoned(request, _teach(app, ref, found.examples, record))
    return UploadResponse(**dict(taught), notes=found.notes)


@router.get("/{id}/support")
async def list_examples(app: App, ref: Task, limit: Limit = 100, cursor: Cursor = "") -> ExamplePage:
    """A page of the task's examples, in the order of their ids. Long examples make it shorter than `limit`."""
    app.states.existing(ref, await app.states.record(ref))
    found = await app.store.examples(ref, cursor, limit + 1)
    if len(found) > 1 and sum(len(text.encode()) for text in found.values()) >= PAGE_BYTES:
        limit = min(limit, len(found) - 1)  # The store stopped early. Its last row starts the next page.
    examples = [EXAMPLE.validate_json(text) for text in list(found.values())[:limit]]
    return ExamplePage(examples=examples, next=_next_cursor(list(found), limit))


@router.delete("/{id}/support/{example_id}")
async def delete_example(app: App, ref: Task, example_id: Annotated[str, Path(pattern=ID_PATTERN)]) -> TaskInfo:
    """Erases an example, and all that was learned from it."""
    return task_info(app, ref.task, await app.teaching.forget(ref, example_id))


@router.post("/{id}/relabel")
async def relabel(app: App, ref: Task, body: RelabelRequest) -> TaskInfo:
    """Renames a label, or merges it into another."""
    return task_info(app, ref.task, await app.teaching.relabel(ref, body.old, body.new))


@router.put("/{id}")
async def configure(app: App, ref: Task, body: TaskRequest) -> TaskInfo:
    """Makes an empty task, or changes a task's model or expiry."""
    fields = body.model_dump(exclude_unset=True, exclude=set() if body.kind else {"kind"})
    return task_info(app, ref.task, await app.teaching.configure(ref, fields))


@router.get("")
async def list_tasks(app: App, tenant: Tenant, limit: Limit = 100, cursor: Cursor = "") -> TaskPage:
    """A page of tasks, in the order of their ids."""
    found = await app.store.tasks(tenant, cursor, limit + 1)
    tasks = [
        task_info(app, task, await app.states.upgraded(TaskRef(tenant, task), record))
        for task, record in list(found.items())[:limit]
    ]
    return TaskPage(tasks=tasks, next=_next_cursor(list(found), limit))


@router.get("/{id}")
async def describe(app: App, ref: Task) -> TaskInfo:
    return task_info(app, ref.task, app.states.existing(ref, await app.states.record(ref)))


@router.delete("/{id}", status_code=204)
async def erase(app: App, ref: Task) -> None:
    """Erases a task with its examples, memory and adapted weights."""
    await app.teaching.erase(ref)


async def _teach(app: Service, ref: TaskRef, examples: Sequence[Example], seen: Record | None) -> SupportResponse:
    record, added, replaced, ids, unreadable = await app.teaching.teach(ref, examples, seen)
    return SupportResponse(
        task=ref.task,
        kind=record.kind,
        revision=record.revision,
        added=added,
        replaced=replaced,
        total=record.total,
        ids=ids,
        unreadable=unreadable,
    )


def task_info(app: Service, task: str, record: Record) -> TaskInfo:
    return TaskInfo(
        task=task,
        model=app.catalogue.name(record.kind, record.model),
        chosen_model=record.model,
        expires_at=datetime.fromtimestamp(record.expires_at, UTC) if record.expires_at else None,
        **record.model_dump(include={"kind", "total", "labels", "revision", "ttl_seconds"}),
    )


def _next_cursor(ids: list[str], limit: int) -> str | None:
    return ids[limit - 1] if len(ids) > limit else None
