"""Predictions, and a task's report on its own examples."""

from typing import Any

from fastapi import APIRouter, Response

from memiml_app import derived, limits
from memiml_app.errors import TooLargeError
from memiml_app.replying import ReplyJob, reply_load
from memiml_app.routes.context import BEARER, REFUSALS, App, Task
from memiml_app.schemas import PredictRequest, PredictResponse
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.classification.report import Report, cross_validate
from memiml_core.errors import TaskConflictError

router = APIRouter(prefix="/tasks", tags=["predictions"], responses=REFUSALS, dependencies=[BEARER])


@router.post("/{id}/predict", response_model=PredictResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def predict(app: App, ref: Task, body: PredictRequest) -> Response | PredictResponse:
    """Labels or replies, one for each input and in order."""
    task = await app.states.current(ref)
    queries, options = body.queries, body.options

    def response(predictions: list[Any]) -> PredictResponse:
        return PredictResponse(
            task=ref.task, revision=task.record.revision, model=task.learner.name, predictions=predictions
        )

    if body.stream:
        return ReplyJob(app.scheduler, task, queries[0], options).stream(
            "/tasks",
            lambda number, text: {"index": number, "delta": text},
            lambda completion: [response([completion.prediction]).model_dump()],
        )
    is_dialogue = task.record.kind == "dialogue"
    if is_dialogue and len(queries) > limits.REPLIES_PER_REQUEST:
        raise TooLargeError(f"texts: a dialogue task answers at most {limits.REPLIES_PER_REQUEST} in one request.")
    load = reply_load(len(queries), options) if is_dialogue else 1
    return response(await app.scheduler.submit(task.learner.answer(task.state, queries, options), load))


@router.get("/{id}/report")
async def report(app: App, ref: Task) -> Report:
    """Cross-validated accuracy, confusions, and examples that look mislabelled or contradict each other."""
    record, stored = app.states.existing(ref, await app.store.snapshot(ref))
    learner = await app.catalogue.learner(record.kind, record.model)
    if not isinstance(learner, ClassificationLearner):
        raise TaskConflictError("A dialogue task has no labels to report on.")
    examples, features, _ = await app.scheduler.submit(derived.encode(learner, stored))
    return await app.scheduler.submit(cross_validate(learner, examples, features))
