"""A whole task in one request, out or in. It travels as JSON Lines: its settings, then an example a line."""

import io
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_app.http.routes.context import (
    BEARER,
    REFUSALS,
    App,
    Condition,
    Route,
    Task,
    check_marks,
    parse_json,
    unless_abandoned,
)
from memiml_app.http.routes.tasks import task_info
from memiml_app.http.schemas import TaskHead, TaskInfo
from memiml_app.store.base import Snapshot
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import EXAMPLE, Example, describe_errors
from memiml_core.types.steps import Steps

router = APIRouter(prefix="/tasks", tags=["tasks"], responses=REFUSALS, dependencies=[BEARER], route_class=Route)

_LINES = "application/jsonl"
_CHUNK_BYTES = 2**18


async def _snapshot(app: App, ref: Task) -> AsyncIterator[Snapshot]:
    """As a dependency, it keeps its turn until the answer has been sent."""
    async with app.states.whole(ref, app.states.existing(ref, await app.states.record(ref)), "export") as snapshot:
        yield snapshot


@router.get("/{id}/export", response_class=StreamingResponse, responses={200: {"content": {_LINES: {}}}})
async def export_task(snapshot: Annotated[Snapshot, Depends(_snapshot)]) -> StreamingResponse:
    """The task's settings and all its examples, at one revision."""
    head = TaskHead(**snapshot.record.model_dump(include=set(TaskHead.model_fields)))

    async def chunks() -> AsyncIterator[bytes]:
        chunk = bytearray(f"{head.model_dump_json()}\n".encode())
        for id in sorted(snapshot.examples):
            chunk += f"{snapshot.examples[id].example}\n".encode()
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)

    return StreamingResponse(chunks(), media_type=_LINES)


@router.post("/{id}/import", openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}})
async def import_task(
    request: Request,
    app: App,
    ref: Task,
    expected: Condition,
    replace: Annotated[bool, Query(description="Also erase the task's other examples, and set its settings.")] = False,
) -> TaskInfo:
    """Stores what `export` gave: all of it, or nothing."""
    seen, body = await app.states.record(ref), io.BytesIO()
    async for chunk in request.stream():
        body.write(chunk)

    async def load() -> TaskInfo:
        head, rows = await app.scheduler.submit(ref.tenant, _read(body))
        fields = head.model_dump(exclude_unset=True, exclude={"total"})
        return task_info(app, ref.task, await app.teaching.load(ref, fields, rows, replace, seen, expected))

    return await unless_abandoned(request, load())


def _read(body: io.BytesIO) -> Steps[tuple[TaskHead, list[Example]]]:
    head, rows = None, list[Example]()
    body.seek(0)
    with body:
        for line in body:
            if len(line) > limits.BODY_BYTES or len(rows) == limits.EXAMPLES_PER_TASK:
                raise TooLargeError(
                    f"A task holds at most {limits.EXAMPLES_PER_TASK:,} examples, each of up to "
                    f"{limits.BODY_BYTES // 2**20} MiB."
                )
            fields = parse_json(check_marks(line))
            try:
                if head is None:
                    head = TaskHead.model_validate(fields)
                else:
                    rows.append(EXAMPLE.validate_python(fields))
            except ValidationError as error:
                raise InvalidInputError(
                    describe_errors(error.errors(), f"examples[{len(rows)}]" if head else "")
                ) from None
            yield None
    if head is None or len(rows) != head.total:
        raise InvalidInputError(f"total: the first line must count the examples after it, which are {len(rows):,}.")
    return head, rows
