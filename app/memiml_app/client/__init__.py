"""A Python client of the service. It does not import torch."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypedDict, Unpack

import httpx
from httpx_sse import EventSource

from memiml_app.client.connection import DEFAULT_URL as DEFAULT_URL
from memiml_app.client.connection import Connection, M
from memiml_app.client.connection import ServiceError as ServiceError
from memiml_app.http.schemas import (
    ExamplePage,
    NextResponse,
    PredictResponse,
    ReportResponse,
    SearchResponse,
    SupportResponse,
    TaskHead,
    TaskInfo,
    TaskPage,
)
from memiml_app.limits import TEXTS_PER_REQUEST
from memiml_core.runtime.task_files import WholeTask
from memiml_core.tables.frames import Predictions, declarations_of, examples_of, in_place, pile_of, queries_of
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import ID_PATTERN, Example, Kind, Message
from memiml_core.types.predictions import Evidence, LabelPrediction, ReplyPrediction, Suggestion
from memiml_core.types.steps import in_batches

Conversation = str | Sequence[Message | Mapping[str, str]]

_PAGE = 1000
_PILE_LENGTH = 2**20


class ReplyOptions(TypedDict, total=False):
    max_tokens: int
    temperature: float
    top_p: float
    seed: int
    beams: int
    n: int
    stop: Sequence[str]
    candidates: Sequence[str]
    evidence: bool
    top_k: int
    aspect: str | None


class TeachOptions(TypedDict, total=False):
    remove: Sequence[str]
    only_existing: bool
    adapt: bool


class TaskSettings(TypedDict, total=False):
    kind: Kind
    model: str | None
    ttl_seconds: int | None
    voice: str | None


class Delta(NamedTuple):
    """The next piece of one suggestion."""

    number: int
    text: str


class Client(Connection):
    """Threads can share one. Each call is retried while the service is busy or unreachable, which is safe."""

    def teach(
        self,
        task: str,
        examples: Iterable[Example | Mapping[str, Any]] | Any,
        labels: Any = None,
        **options: Unpack[TeachOptions],
    ) -> SupportResponse:
        """Takes examples, a DataFrame, or texts and their `labels`. One request, so all are stored or none."""
        body = {"examples": examples_of(examples, labels), **options}
        return self._call(SupportResponse, "POST", _path(task, "support"), body)

    def declare(self, task: str, labels: Mapping[str, str] | Iterable[str]) -> SupportResponse:
        """Takes labels with their descriptions, or only their names."""
        return self.teach(task, declarations_of(labels))

    def add_unlabelled(self, task: str, texts: Iterable[str] | Any) -> TaskInfo:
        """Takes as many texts as a task holds, in as many requests as that needs. Missing ones are left out."""
        batches = list(in_batches(pile_of(texts), lambda row: len(str(row["unlabelled"])), _PILE_LENGTH, _PAGE))
        for batch in batches:
            self.teach(task, batch, adapt=batch is batches[-1])
        return self.task(task)

    def predict(self, task: str, texts: Iterable[str] | Any, **options: Unpack[ReplyOptions]) -> PredictResponse:
        """The whole answer, for a task of any kind. `texts` may be pandas' or numpy's, and a missing one gets None."""
        found = queries_of(texts)
        body = {"texts": [text for text in found if text is not None], **options}
        answer = self._call(PredictResponse, "POST", _path(task, "predict"), body)
        return answer.model_copy(update={"predictions": in_place(texts, found, answer.predictions)})

    def classify(
        self,
        task: str,
        texts: Iterable[str] | Any,
        evidence: bool = False,
        top_k: int | None = None,
        aspect: str | None = None,
    ) -> Predictions[LabelPrediction]:
        """Takes any number of texts, in as many requests as that needs."""
        options: ReplyOptions = {"top_k": top_k} if top_k is not None else {}
        if aspect is not None:
            options["aspect"] = aspect
        found = queries_of(texts)
        present = [text for text in found if text is not None]
        labels: list[LabelPrediction | ReplyPrediction] = []
        for start in range(0, len(present), TEXTS_PER_REQUEST):
            part = present[start : start + TEXTS_PER_REQUEST]
            labels += self.predict(task, part, **(options | {"evidence": evidence})).predictions
            if isinstance(labels[-1], ReplyPrediction):
                raise ServiceError(f"{task!r} is a dialogue task, so it has no labels.", 409)
        return in_place(texts, found, labels)

    def reply(self, task: str, conversation: Conversation, **options: Unpack[ReplyOptions]) -> ReplyPrediction:
        return _reply(self._call(PredictResponse, "POST", _path(task, "predict"), _asking(conversation, options)))

    def search(self, task: str, text: str, limit: int = 10) -> list[Evidence]:
        """A dialogue task's remembered lines that are nearest to a text, nearest first."""
        return self._call(SearchResponse, "POST", _path(task, "search"), {"text": text, "limit": limit}).evidence

    def stream(
        self, task: str, conversation: Conversation, **options: Unpack[ReplyOptions]
    ) -> Iterator[Delta | ReplyPrediction]:
        """The reply's pieces as they are written, then the whole prediction."""
        body = _asking(conversation, options) | {"stream": True}
        with closing(self._send("POST", _path(task, "predict"), body, stream=True)) as response:
            try:
                for event in (sent.json() for sent in EventSource(response).iter_sse() if sent.data != "[DONE]"):
                    if "detail" in event:
                        raise ServiceError(event["detail"], 500)
                    if "delta" not in event:
                        yield _reply(PredictResponse.model_validate(event, extra="ignore"))
                        return
                    yield Delta(event["index"], event["delta"])
            except httpx.TransportError as error:
                raise ServiceError(f"The stream broke off ({type(error).__name__}).") from error
        raise ServiceError("The stream ended before the reply did.")

    def task(self, task: str) -> TaskInfo:
        return self._call(TaskInfo, "GET", _path(task))

    def find(self, task: str) -> TaskInfo | None:
        try:
            return self.task(task)
        except ServiceError as error:
            if error.status == 404:
                return None
            raise

    def tasks(self, q: str = "") -> Iterator[TaskInfo]:
        """Those whose id contains `q`, in any case."""
        return (task for page in self._pages(TaskPage, "/tasks", q=q) for task in page.tasks)

    def examples(self, task: str, q: str = "", label: str | None = None, type: str | None = None) -> Iterator[Example]:
        """Those that contain `q` in any case, have that `label`, and are of that `type`."""
        pages = self._pages(ExamplePage, _path(task, "support"), q=q, label=label, type=type)
        return (example for page in pages for example in page.examples)

    def configure(self, task: str, **settings: Unpack[TaskSettings]) -> TaskInfo:
        return self._call(TaskInfo, "PUT", _path(task), settings)

    def export_task(self, task: str) -> WholeTask:
        """The task's settings and examples, at one revision."""
        first, *lines = self._send("GET", _path(task, "export")).content.splitlines()
        head = TaskHead.model_validate_json(first, extra="ignore")
        if len(lines) != head.total:
            raise ServiceError(f"The export of {task!r} broke off after {len(lines):,} of {head.total:,} examples.")
        fields = head.model_dump(exclude={"total"}) | {"task": task, "examples": list(map(json.loads, lines))}
        return WholeTask.model_validate(fields)

    def import_task(self, task: WholeTask, replace: bool = False) -> TaskInfo:
        """Stores all of the task or nothing. With `replace`, the examples and settings that were there give way."""
        head = task.model_dump(include={"kind", "model", "ttl_seconds", "voice"}, exclude_unset=True)
        lines = [
            json.dumps(head | {"total": len(task.examples)}),
            *(e.model_dump_json(exclude_none=True) for e in task.examples),
        ]
        return self._call(
            TaskInfo, "POST", f"{_path(task.task, 'import')}?replace={replace}", "\n".join(lines).encode()
        )

    def report(self, task: str) -> ReportResponse:
        return self._call(ReportResponse, "GET", _path(task, "report"))

    def evaluate(
        self, task: str, examples: Iterable[Example | Mapping[str, Any]] | Any, labels: Any = None
    ) -> ReportResponse:
        """Scores the task against examples, given as to `teach`, and teaches it nothing."""
        return self._call(ReportResponse, "POST", _path(task, "evaluate"), {"examples": examples_of(examples, labels)})

    def next(self, task: str, limit: int = 10, texts: Sequence[str] | None = None) -> list[Suggestion]:
        """The task's unlabelled texts that are most worth labelling. Or those of `texts`, with positions as ids."""
        if texts is None:
            return self._call(NextResponse, "GET", f"{_path(task, 'next')}?{httpx.QueryParams(limit=limit)}").examples
        return self._call(NextResponse, "POST", _path(task, "next"), {"texts": list(texts), "limit": limit}).examples

    def relabel(self, task: str, old: str, new: str) -> None:
        self._send("POST", _path(task, "relabel"), {"from": old, "to": new}, removes=True)

    def forget(self, task: str, example: str) -> None:
        self._send("DELETE", _path(task, "support", example), removes=True)

    def erase(self, task: str) -> None:
        self._send("DELETE", _path(task), removes=True)

    def _pages(self, model: type[M], path: str, **filters: str | None) -> Iterator[M]:
        given = {name: value for name, value in filters.items() if value}
        cursor: str | None = ""
        while cursor is not None:
            page = self._call(model, "GET", f"{path}?{httpx.QueryParams(limit=_PAGE, cursor=cursor, **given)}")
            yield page
            cursor = dict(page)["next"]


def _path(*parts: str) -> str:
    """Ids are checked here, as one with a slash would name another route."""
    if bad := [part for part in parts if not re.fullmatch(ID_PATTERN, part)]:
        raise InvalidInputError(
            f"{bad[0]!r} is not a valid id. Use up to 128 letters, digits and . _ : @ + -, "
            "starting with a letter or digit."
        )
    return "/".join(("/tasks", *parts))


def _asking(conversation: Conversation, options: ReplyOptions) -> dict[str, object]:
    messages = [{"role": "user", "content": conversation}] if isinstance(conversation, str) else conversation
    return {"messages": messages, **options}


def _reply(response: PredictResponse) -> ReplyPrediction:
    (prediction,) = response.predictions
    assert isinstance(prediction, ReplyPrediction)
    return prediction
