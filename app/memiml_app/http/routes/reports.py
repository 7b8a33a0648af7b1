"""How good a task is, and what to label next."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from memiml_app import limits
from memiml_app.http.routes.context import BEARER, REFUSALS, App, Route, Task, unless_abandoned
from memiml_app.http.schemas import EvaluateRequest, NextRequest, NextResponse, ReportResponse
from memiml_app.service.assembly import Service
from memiml_app.service.browsing import scan
from memiml_app.service.scheduler import ADMITTED
from memiml_app.service.states import Adapted
from memiml_app.store.base import Record, TaskRef
from memiml_core.classification import suggestions
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.classification.reporting import cross_validation, evaluation
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.examples import Example
from memiml_core.types.reports import Report

router = APIRouter(prefix="/tasks", tags=["reports"], responses=REFUSALS, dependencies=[BEARER], route_class=Route)

_NO_LABELS = "A dialogue task has no labels."


@router.get("/{id}/report")
async def report(request: Request, app: App, ref: Task) -> ReportResponse:
    """How well the task should do on new texts, by cross-validation, and which of its examples look wrong."""

    async def work() -> ReportResponse:
        async with app.states.in_full(ref, await _with_labels(app, ref), "report") as (task, examples, features):
            steps = cross_validation.cross_validate(
                cross_validation.Task(_classifier(task), task.state, examples, features)
            )
            return _response(ref, task, await app.scheduler.submit(ref.tenant, steps, ADMITTED))

    return await unless_abandoned(request, work())


@router.post("/{id}/evaluate")
async def evaluate(request: Request, app: App, ref: Task, body: EvaluateRequest) -> ReportResponse:
    """Scores the task against these examples, and learns nothing from them."""

    async def work() -> ReportResponse:
        await _with_labels(app, ref)
        task = await app.states.current(ref)
        taught = {example.digest for example in await _taught(app, ref, {e.words for e in body.examples})}
        steps = evaluation.evaluate(_classifier(task), task.state, body.examples, taught)
        return _response(ref, task, await app.scheduler.submit(ref.tenant, steps))

    return await unless_abandoned(request, work())


@router.get("/{id}/next")
async def next_in_pile(
    request: Request, app: App, ref: Task, limit: Annotated[int, Query(ge=1, le=limits.SUGGESTIONS)] = 10
) -> NextResponse:
    """The unlabelled texts that labelling would teach the most, each with the present guess."""

    async def work() -> NextResponse:
        if not (record := await _with_labels(app, ref)).unlabelled:
            return NextResponse(task=ref.task, revision=record.revision, examples=[])
        async with app.states.in_full(ref, record, "next") as (task, examples, features):
            steps = suggestions.from_pile(_classifier(task), task.state, examples, features, limit)
            found = await app.scheduler.submit(ref.tenant, steps, ADMITTED)
        return NextResponse(task=ref.task, revision=task.record.revision, examples=found)

    return await unless_abandoned(request, work())


@router.post("/{id}/next")
async def next_among_texts(request: Request, app: App, ref: Task, body: NextRequest) -> NextResponse:
    """The same among these texts, which are not stored. An `id` is a position in `texts`."""

    async def work() -> NextResponse:
        await _with_labels(app, ref)
        task = await app.states.current(ref)
        taught = {example.words for example in await _taught(app, ref, set(body.texts))}
        steps = suggestions.from_texts(_classifier(task), task.state, body.texts, taught, body.limit)
        found = await app.scheduler.submit(ref.tenant, steps)
        return NextResponse(task=ref.task, revision=task.record.revision, examples=found)

    return await unless_abandoned(request, work())


async def _taught(app: Service, ref: TaskRef, texts: set[str]) -> list[Example]:
    """The task's labelled examples that have one of these texts."""
    pages = scan(app.store, ref, lambda fields: fields.get("text") in texts)
    return [found.example async for page in pages for found in page.values()]


async def _with_labels(app: Service, ref: TaskRef) -> Record:
    """Refuses a dialogue task before its model is loaded."""
    if (record := app.states.existing(ref, await app.states.record(ref))).kind == "dialogue":
        raise TaskConflictError(_NO_LABELS)
    return record


def _classifier(task: Adapted) -> ClassificationLearner:
    if not isinstance(task.learner, ClassificationLearner):
        raise TaskConflictError(_NO_LABELS)
    return task.learner


def _response(ref: TaskRef, task: Adapted, found: Report) -> ReportResponse:
    return ReportResponse(task=ref.task, revision=task.record.revision, model=task.learner.name, **dict(found))
