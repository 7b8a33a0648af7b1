"""Teaching, listing, changing and erasing tasks."""

import asyncio
import io
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from pydantic import ConfigDict, Field

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_app.files.examples import read_examples
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import UPLOAD_LIMITS, Source
from memiml_app.http.routes.context import BEARER, REFUSALS, App, Condition, Route, Task, Tenant, unless_abandoned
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
from memiml_app.service.browsing import Filter, example_page, task_page
from memiml_app.service.teaching import Taught, no_such_example
from memiml_app.store.base import Record, TaskRef
from memiml_core.types.config import Frozen
from memiml_core.types.examples import EXAMPLE, ID_PATTERN, TaggedExample
from memiml_core.types.labels import MAX_LABEL_LENGTH

router = APIRouter(prefix="/tasks", tags=["tasks"], responses=REFUSALS, dependencies=[BEARER], route_class=Route)

ExampleId = Annotated[str, Path(pattern=ID_PATTERN)]


class Paging(Frozen):
    model_config = ConfigDict(extra="ignore")
    limit: int = Field(default=100, ge=1, le=limits.PAGE_SIZE)
    cursor: str = Field(default="", pattern=f"^$|{ID_PATTERN}", description="The last page's `next`.")


class ExampleQuery(Filter, Paging):
    model_config = Paging.model_config


class TaskQuery(Paging):
    q: str = Field(default="", max_length=limits.SEARCH_LENGTH, description="Part of the id, in any case.")


class Upload(ReadOptions):
    name: str = Field(max_length=255, description="The file's name, or only its ending.", examples=[".csv"])
    replace: bool = Field(default=False, description="Also erase the task's other examples.")


@router.post("/{id}/support")
async def teach(request: Request, app: App, ref: Task, body: SupportRequest, expected: Condition) -> SupportResponse:
    """Adds examples, making the task if it is new, and erases those in `remove`. All is done durably, or nothing."""
    if body.only_existing:
        expected = expected._replace(exists=True, examples=[*(e.id for e in body.examples if e.id), *body.remove])
    seen = await app.states.record(ref)
    work = app.teaching.teach(ref, body.examples, seen, expected=expected, remove=body.remove, adapt=body.adapt)
    return support_response(ref.task, await unless_abandoned(request, work))


@router.post("/{id}/upload", openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}})
async def upload(
    request: Request, app: App, ref: Task, how: Annotated[Upload, Query()], expected: Condition
) -> UploadResponse:
    """Adds the examples in a table, or a chat app's or a tool's export, which is the body. See `memiml teach`."""
    record = await app.states.record(ref)
    if len(content := await request.body()) > limits.UPLOAD_BYTES:
        raise TooLargeError(f"The file is over {limits.UPLOAD_BYTES // 2**20} MiB. Send it with `memiml teach`.")
    source = Source(how.name, lambda: io.BytesIO(content), UPLOAD_LIMITS)
    async with app.teaching.turn(TaskRef(ref.tenant, "")):  # Or one tenant's files could take every thread.
        labels, kind = (record.labels, record.kind) if record and not how.replace else (None, None)
        found = await asyncio.to_thread(read_examples, source, how, labels, kind)
    voice = how.me and how.me.strip()[:MAX_LABEL_LENGTH]
    work = app.teaching.teach(ref, found.examples, record, expected=expected, whole=how.replace, voice=voice)
    return UploadResponse(**dict(support_response(ref.task, await unless_abandoned(request, work))), notes=found.notes)


@router.get("/{id}/support")
async def list_examples(request: Request, app: App, ref: Task, query: Annotated[ExampleQuery, Query()]) -> ExamplePage:
    """A page of the task's examples, in the order of their ids. Long examples make it shorter than `limit`."""
    app.states.existing(ref, await app.states.record(ref))
    examples, cursor = await unless_abandoned(request, example_page(app.store, ref, query, query.cursor, query.limit))
    return ExamplePage(examples=examples, next=cursor)


@router.get("/{id}/support/{example_id}")
async def get_example(app: App, ref: Task, example_id: ExampleId) -> TaggedExample:
    app.states.existing(ref, await app.states.record(ref))
    if not (found := await app.store.lookup(ref, [example_id])):
        raise no_such_example(ref, example_id)
    return EXAMPLE.validate_json(found[example_id].example)


@router.delete("/{id}/support/{example_id}")
async def delete_example(app: App, ref: Task, example_id: ExampleId, expected: Condition) -> TaskInfo:
    """Erases an example, and all that was learned from it."""
    return task_info(app, ref.task, await app.teaching.forget(ref, [example_id], expected))


@router.post("/{id}/relabel")
async def relabel(app: App, ref: Task, body: RelabelRequest, expected: Condition) -> TaskInfo:
    """Renames a label, or merges it into another. Its declaration goes with it."""
    return task_info(app, ref.task, await app.teaching.relabel(ref, body.old, body.new, expected))


@router.put("/{id}")
async def configure(app: App, ref: Task, body: TaskRequest, expected: Condition) -> TaskInfo:
    """Makes an empty task, or changes a task's settings."""
    fields = body.model_dump(exclude_unset=True, exclude=set() if body.kind else {"kind"})
    return task_info(app, ref.task, await app.teaching.configure(ref, fields, expected))


@router.get("")
async def list_tasks(app: App, tenant: Tenant, query: Annotated[TaskQuery, Query()]) -> TaskPage:
    """A page of tasks, in the order of their ids. Tasks with many labels make it shorter than `limit`."""
    found, cursor = await task_page(app.store, tenant, query.q, query.cursor, query.limit)
    tasks = [
        task_info(app, task, await app.states.upgraded(TaskRef(tenant, task), record)) for task, record in found.items()
    ]
    return TaskPage(tasks=tasks, next=cursor)


@router.get("/{id}")
async def describe(app: App, ref: Task) -> TaskInfo:
    return task_info(app, ref.task, app.states.existing(ref, await app.states.record(ref)))


@router.delete("/{id}", status_code=204)
async def erase(app: App, ref: Task, expected: Condition) -> None:
    """Erases a task with its examples, memory and adapted weights."""
    await app.teaching.erase(ref, expected)


def support_response(task: str, taught: Taught) -> SupportResponse:
    fields = taught._asdict()
    fields |= fields.pop("record").model_dump(include={"kind", "revision", "total"})
    return SupportResponse(task=task, added=len(taught.new_ids), **fields)


def task_info(app: Service, task: str, record: Record) -> TaskInfo:
    return TaskInfo(
        task=task,
        model=app.catalogue.name(record),
        labelled=record.labelled,
        unlabelled=record.unlabelled,
        declared=list(record.declared),
        voice=record.voice,
        chosen_model=record.model,
        expires_at=datetime.fromtimestamp(record.expires_at, UTC) if record.expires_at else None,
        **record.model_dump(include={"kind", "total", "labels", "revision", "ttl_seconds"}),
    )
