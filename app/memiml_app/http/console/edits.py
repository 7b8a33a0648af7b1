"""The page's writes. Each applies only to what the user saw, and answers with what undoing it takes."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import Field

from memiml_app import limits
from memiml_app.errors import NotFoundError, StaleError
from memiml_app.http.console.changes import ExampleChange, is_same, stored_examples
from memiml_app.http.routes.context import App, Route, Task, unless_abandoned
from memiml_app.http.routes.tasks import task_info
from memiml_app.http.schemas import RelabelRequest, TaskInfo
from memiml_app.service.assembly import Service
from memiml_app.service.browsing import scan
from memiml_app.service.changes.conditions import Expected
from memiml_app.service.changes.edits import renaming
from memiml_app.store.base import Change, Record, Snapshot, Stored, TaskRef
from memiml_core.types.config import Frozen, Posted
from memiml_core.types.examples import EXAMPLE, MAX_LABELS, Example, Id, Judged, Label, TaggedExample

router = APIRouter(route_class=Route)

_TRIES = 5
_MOST_FOUND = 100


class Edit(Posted):
    revision: str
    """Any revision of the task that the page means, to tell it from a later one with the same id."""
    changes: list[ExampleChange] = Field(max_length=limits.EXAMPLES_PER_REQUEST, fail_fast=True)
    mode: Literal["edit", "upload", "exact"] = "edit"
    """An `edit` is all or nothing. The others skip what has changed, and `exact` stores examples just as they are."""
    new_labels: list[Label] = Field(default=[], max_length=MAX_LABELS, fail_fast=True)
    """The only labels that an `edit` may bring into being."""


class Relabel(RelabelRequest):
    revision: str
    merge: bool


class Edited(Frozen):
    task: TaskInfo
    previous: str
    """The revision that was changed."""
    applied: list[ExampleChange]
    skipped: int = 0
    unreadable: int = 0


class Find(Posted):
    ids: list[Id] = Field(default=[], max_length=_MOST_FOUND, fail_fast=True)
    like: TaggedExample | None = None


class Examples(Frozen):
    examples: list[TaggedExample]


class _OutdatedError(StaleError):
    """The page's view is out of date, so trying again would not help."""


@router.post("/edit")
async def edit(request: Request, app: App, ref: Task, body: Edit) -> Edited:
    return await unless_abandoned(
        request, _at_one_revision(app, ref, body.revision, lambda r: _edit(app, ref, r, body))
    )


@router.post("/relabel")
async def relabel(request: Request, app: App, ref: Task, body: Relabel) -> Edited:
    """Renames a label, or with `merge` joins it to another. Neither turns into the other unasked."""

    async def work(record: Record) -> Edited:
        if body.old not in record.labels or (body.new in record.labels) != body.merge:
            raise _OutdatedError("The task's labels have changed, so nothing was renamed.")
        applied = []
        if body.merge:  # A plain renaming is undone by renaming back.
            async with app.states.whole(ref, record, "write") as snapshot:
                change = await app.scheduler.submit(ref.tenant, renaming(snapshot, {body.old: body.new}))
                applied = await asyncio.to_thread(_as_changes, snapshot, change)
        after = await app.teaching.relabel(ref, body.old, body.new, Expected(revision=record.revision), adapt=False)
        return Edited(task=task_info(app, ref.task, after), previous=record.revision, applied=applied)

    return await unless_abandoned(request, _at_one_revision(app, ref, body.revision, work))


@router.post("/find")
async def find(request: Request, app: App, ref: Task, body: Find) -> Examples:
    """The examples with these `ids`, then those with the text of `like`, whatever their ids or the spaces around it."""
    app.states.existing(ref, await app.states.record(ref))
    stored = await stored_examples(app.store, ref, body.ids)
    twins = await unless_abandoned(request, _twins(app, ref, body.like)) if body.like else []
    return Examples(examples=[*(stored[id] for id in body.ids if id in stored), *twins[:_MOST_FOUND]])


async def _at_one_revision(
    app: Service, ref: TaskRef, seen: str, work: Callable[[Record], Awaitable[Edited]]
) -> Edited:
    """`work` reads and writes at one revision, and starts again if another write comes between."""
    for _ in range(_TRIES):
        record = app.states.existing(ref, await app.states.record(ref))
        if not seen.startswith(record.birth):
            raise NotFoundError("The task was erased, and another now has its name. Nothing was stored.")
        try:
            return await work(record)
        except _OutdatedError:
            raise
        except StaleError:
            continue
    raise StaleError("The task keeps changing, so nothing was stored.")


async def _edit(app: Service, ref: TaskRef, record: Record, body: Edit) -> Edited:
    before = await stored_examples(app.store, ref, {change.identity for change in body.changes})
    # A change that is already made is no conflict, so a request whose answer was lost can be sent again.
    changes = [c for c in body.changes if any(is_same(before.get(c.identity), side) for side in (c.before, c.after))]
    rows = [change.after.model_copy(update={"id": change.identity}) for change in changes if change.after]
    if body.mode == "edit":
        labels = {label for row in rows for label in row.label_set}
        if len(changes) < len(body.changes) or not labels <= {*record.labels, *body.new_labels}:
            raise _OutdatedError("The example or its label has changed since it was read, so nothing was stored.")
    before |= await _leaving_the_pile(app, ref, record, rows)
    # An example that is removed and posted at once is replaced even by an unlabelled text, which otherwise gives way.
    remove = [change.identity for change in changes if change.before or not change.after]
    expected = Expected(revision=record.revision)
    # The task adapts when it is next asked, so a run of edits waits for that once.
    if body.mode == "exact":
        fields, unreadable = {"kind": record.kind}, 0
        written = await app.teaching.load(ref, fields, rows, False, record, expected, remove=remove, adapt=False)
    else:
        taught = await app.teaching.teach(ref, rows, record, expected=expected, remove=remove, adapt=False)
        written, unreadable = taught.record, len(taught.unreadable)
    after = await stored_examples(app.store, ref, ids := dict.fromkeys([*(c.identity for c in changes), *before]))
    made = (ExampleChange(id=id, before=before.get(id), after=after.get(id)) for id in ids)
    return Edited(
        task=task_info(app, ref.task, written),
        previous=record.revision,
        applied=[change for change in made if change.before != change.after],
        skipped=len(body.changes) - len(changes),
        unreadable=unreadable,
    )


async def _leaving_the_pile(app: Service, ref: TaskRef, record: Record, rows: Sequence[Example]) -> dict[str, Example]:
    """The unlabelled texts that teaching `rows` removes, which an undo must bring back."""
    if not (record.unlabelled and (texts := {row.text for row in rows if isinstance(row, Judged)})):
        return {}
    pages = scan(app.store, ref, lambda fields: fields.get("unlabelled") in texts)
    return {id: found.example async for page in pages for id, found in page.items()}


async def _twins(app: Service, ref: TaskRef, like: Example) -> list[Example]:
    """Those that have a label come first."""

    def essence(fields: Mapping[str, Any]) -> object:
        if "messages" in fields:
            return [(message["role"], message["content"].strip()) for message in fields["messages"]]
        text = fields.get("text") or fields.get("unlabelled") or fields.get("fact") or ""
        return text.strip(), fields.get("aspect")

    wanted = essence(like.model_dump())
    pages = scan(app.store, ref, lambda fields: essence(fields) == wanted)
    twins = [found.example async for page in pages for found in page.values()]
    return sorted(twins, key=lambda twin: not isinstance(twin, Judged))


def _as_changes(snapshot: Snapshot, change: Change) -> list[ExampleChange]:
    def example(row: Stored | None) -> Example | None:
        return EXAMPLE.validate_json(row.example) if row else None

    return [
        ExampleChange(id=id, before=example(snapshot.examples.get(id)), after=example(change.put.get(id)))
        for id in (*change.put, *change.delete)
    ]
