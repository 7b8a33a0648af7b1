"""Answers the texts in a file and gives it back whole, as server-sent events: the progress, the file, a summary."""

import base64
import io
import json
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from memiml_app import limits
from memiml_app.errors import NotFoundError, TooLargeError, status_of
from memiml_app.files.labelling import Destinations, FileToLabel, Prediction
from memiml_app.files.output.labelled import check_ending
from memiml_app.files.sources import Source
from memiml_app.http.answers import answer_load
from memiml_app.http.console.reading import FileQuery, Note, on_a_thread, sent_file
from memiml_app.http.errors import INTERNAL_FAULT
from memiml_app.http.replying import reply_load
from memiml_app.http.routes.context import App, Route, Task
from memiml_app.service.assembly import Service
from memiml_app.service.states import Adapted
from memiml_app.store.base import TaskRef
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.types.errors import InvalidInputError, MemimlError
from memiml_core.types.labels import MAX_LABEL_LENGTH
from memiml_core.types.predictions import Options

router = APIRouter(route_class=Route)

_LABELS_AT_ONCE, _REPLIES_AT_ONCE = 128, 4
_MOST_SCORES = limits.ANSWER_BYTES // 25
_CHUNK_BYTES = 2**17
_log = logging.getLogger("memiml")


class LabelQuery(FileQuery):
    format: str
    scores: bool = False


def formats_for(source: Source) -> list[str]:
    formats = []
    for ending in dict.fromkeys([source.ending, "xlsx", "csv", "jsonl"]):
        with suppress(InvalidInputError):
            check_ending(Path(f"labelled.{ending}"), Path(f"given.{source.ending}"))
            formats.append(ending)
    return formats


@router.post("/label")
async def label(request: Request, app: App, ref: Task, how: Annotated[LabelQuery, Query()]) -> StreamingResponse:
    source = await sent_file(request, how.name)
    if how.format not in (formats := formats_for(source)):
        raise InvalidInputError(f"format: choose one of {formats}.")
    task = await app.states.current(ref)
    file = await on_a_thread(app, ref, lambda: FileToLabel(source, how))
    scored = sorted(task.record.labels) if how.scores else []
    if file.total * len(scored) > _MOST_SCORES:
        most = _MOST_SCORES // len(scored)
        raise TooLargeError(f"With each label's score, a file can have {most:,} rows. Split it, or leave those out.")

    async def events() -> AsyncIterator[str]:
        try:
            async for event in _labelling(app, ref, task, file, how.format, scored):
                yield f"data: {json.dumps(event)}\n\n"
            yield "data: [DONE]\n\n"
        except MemimlError as error:
            yield f"data: {json.dumps({'detail': str(error), 'status': status_of(error)})}\n\n"
        except Exception:
            _log.exception("Labelling a file failed.")
            yield f"data: {json.dumps({'detail': INTERNAL_FAULT})}\n\n"

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events(), media_type="text/event-stream", headers=headers)


async def _labelling(
    app: Service, ref: TaskRef, task: Adapted, file: FileToLabel, ending: str, scored: list[str]
) -> AsyncIterator[dict[str, Any]]:
    """Every answer comes from the one revision in `task`."""
    by_aspect = await on_a_thread(app, ref, lambda: _texts_by_aspect(file))
    total = sum(map(len, by_aspect.values()))
    answers: dict[tuple[str | None, str], Prediction] = {}
    step = _REPLIES_AT_ONCE if task.record.kind == "dialogue" else _LABELS_AT_ONCE
    for aspect, texts in by_aspect.items():
        for start in range(0, len(texts), step):
            yield {"done": len(answers), "total": total}
            if app.states.existing(ref, await app.store.get(ref)).birth != task.record.birth:
                raise NotFoundError("The task was erased.")
            found = await _answer(app, ref, task, part := texts[start : start + step], aspect, bool(scored))
            answers |= {(aspect, text): answer for text, answer in zip(part, found, strict=True)}
    yield {"done": total, "total": total}

    output, to, known = io.BytesIO(), Destinations(Path(f"labelled.{ending}")), len(file.notes)
    rows = ((answered, answers.get((file.aspect_of(answered.row), text))) for answered, text in file.texts())
    summary, _, _ = await on_a_thread(app, ref, lambda: file.write_to(output, rows, task.record.kind, to, scored))
    output.seek(0)
    while chunk := output.read(_CHUNK_BYTES):
        yield {"bytes": base64.b64encode(chunk).decode()}
    notes = [Note.of(note.replace(str(to.output), "The new file")).cause for note in file.notes[known:]]
    yield {"summary": summary | {"labels": list(summary["labels"].items()), "notes": notes}}


def _texts_by_aspect(file: FileToLabel) -> dict[str | None, list[str]]:
    """Each text once. A row with no text gets no answer."""
    texts = defaultdict(list)
    for aspect, text in dict.fromkeys((file.aspect_of(answered.row), text) for answered, text in file.texts() if text):
        if aspect and len(aspect) > MAX_LABEL_LENGTH:
            raise InvalidInputError(f"An aspect can have up to {MAX_LABEL_LENGTH} characters.")
        texts[aspect].append(text)
    return texts


async def _answer(
    app: Service, ref: TaskRef, task: Adapted, texts: list[str], aspect: str | None, scores: bool
) -> list[Prediction]:
    if isinstance(task.learner, ClassificationLearner):
        options = Options(top_k=None if scores else 1, aspect=aspect)
        load = answer_load(task.learner, task.state, len(texts), options)
    else:
        load = reply_load(task, len(texts), options := Options())
    return list(await app.scheduler.submit(ref.tenant, task.learner.answer(task.state, texts, options), load))
