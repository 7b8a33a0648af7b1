"""Predictions, and search of a task's memory."""

from typing import Any

from fastapi import APIRouter, Request, Response

from memiml_app import limits
from memiml_app.errors import ForbiddenError, TooLargeError
from memiml_app.http.answers import answer_load, labels_as_json
from memiml_app.http.auth import PREDICT_ONLY
from memiml_app.http.replying import ReplyJob, reply_load
from memiml_app.http.routes.context import BEARER, REFUSALS, App, DirectRoute, Task, unless_abandoned
from memiml_app.http.schemas import PredictRequest, PredictResponse, SearchResponse
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.predictions import Search

router = APIRouter(
    prefix="/tasks", tags=["predictions"], responses=REFUSALS, dependencies=[BEARER], route_class=DirectRoute
)


@router.post("/{id}/predict", response_model=PredictResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def predict(request: Request, app: App, ref: Task, body: PredictRequest) -> Response | PredictResponse:
    """Labels or replies, one for each input and in order."""
    if body.evidence and request.state.predict_only:
        raise ForbiddenError(PREDICT_ONLY)
    task = await app.states.current(ref)
    queries, options = body.queries, body.options

    def response(predictions: list[Any]) -> PredictResponse:
        return PredictResponse(
            task=ref.task, revision=task.record.revision, model=task.learner.name, predictions=predictions
        )

    is_dialogue = task.record.kind == "dialogue"
    if is_dialogue and (options.top_k or options.aspect):
        raise TaskConflictError("This is a dialogue task: `top_k` and `aspect` are only for labels.")
    if body.stream:
        return ReplyJob(app.scheduler, ref.tenant, task, queries[0], options).stream(
            "/tasks",
            lambda number, text: {"index": number, "delta": text},
            lambda completion: [response([completion.prediction]).model_dump()],
        )
    if isinstance(task.learner, ClassificationLearner) and len(queries) > 1:
        load = answer_load(task.learner, task.state, len(queries), options)
        steps = labels_as_json(task.learner, task.state, queries, options)
        listed = await unless_abandoned(request, app.scheduler.submit(ref.tenant, steps, load))
        opening = response([]).model_dump_json().encode().removesuffix(b"[]}")
        return Response(b"%b%b}" % (opening, listed), media_type="application/json")
    if is_dialogue and len(queries) > limits.REPLIES_PER_REQUEST:
        raise TooLargeError(f"texts: a dialogue task answers at most {limits.REPLIES_PER_REQUEST} in one request.")
    load = reply_load(task, len(queries), options) if is_dialogue else 1
    work = app.scheduler.submit(ref.tenant, task.learner.answer(task.state, queries, options), load)
    # Watching the connection costs more than one label is worth.
    return response(await (unless_abandoned(request, work) if is_dialogue else work))


@router.post("/{id}/search")
async def search(request: Request, app: App, ref: Task, body: Search) -> SearchResponse:
    """What the task remembers that is nearest to a text, with nothing generated: memory for your own model."""
    task = await app.states.current(ref)
    if not isinstance(task.learner, DialogueLearner):
        raise TaskConflictError("Only a dialogue task is searched. For labels, predict with `evidence`.")
    found = await unless_abandoned(request, app.scheduler.submit(ref.tenant, task.learner.find(task.state, body)))
    return SearchResponse(task=ref.task, revision=task.record.revision, evidence=found)
