"""A Python client of the service. It does not import torch."""

import json
import random
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Self, TypedDict, TypeVar, Unpack

import httpx
from httpx_sse import EventSource
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from memiml_app.http.schemas import (
    ExamplePage,
    PredictResponse,
    SearchResponse,
    SupportResponse,
    TaskHead,
    TaskInfo,
    TaskPage,
)
from memiml_app.limits import TEXTS_PER_REQUEST
from memiml_app.settings import is_loopback
from memiml_core.runtime.task_files import WholeTask
from memiml_core.tables.frames import Predictions, examples_of, in_place, queries_of
from memiml_core.types.errors import InvalidInputError, MemimlError
from memiml_core.types.examples import ID_PATTERN, Example, Kind, Message
from memiml_core.types.predictions import Evidence, LabelPrediction, ReplyPrediction
from memiml_core.types.reports import Report

M = TypeVar("M", bound=BaseModel)
Conversation = str | Sequence[Message | Mapping[str, str]]

DEFAULT_URL = "http://127.0.0.1:8000"
_PAGE = 1000
_PASSING = (408, 429, 502, 503, 504)
_LONGEST_PAUSE = 60


class ServiceError(MemimlError):
    """A refusal, with its HTTP `status`. That is None if no answer came."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.retry_after: float | None = None
        """The seconds to wait before trying again, or None if that would not help."""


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


class TaskSettings(TypedDict, total=False):
    kind: Kind
    model: str | None
    ttl_seconds: int | None


class Delta(NamedTuple):
    """The next piece of one suggestion."""

    number: int
    text: str


class Client:
    """Threads can share one. Each call is retried while the service is busy or unreachable, which is safe."""

    def __init__(
        self, url: str = DEFAULT_URL, api_key: str | None = None, timeout: float = 300, retries: int = 5
    ) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InvalidInputError(f"The service's address must look like {DEFAULT_URL}: {error}.") from None
        if api_key and not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
            raise InvalidInputError("The API key has a space or a character that is not ASCII.")
        self._retries = retries
        try:
            self._http = httpx.Client(
                base_url=address,
                headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
                timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
                trust_env=not is_loopback(address.host),  # Text for this machine must not go to a proxy.
            )
        except (ValueError, httpx.InvalidURL):
            raise InvalidInputError(
                "ALL_PROXY, HTTP_PROXY and HTTPS_PROXY must start with http://, https://, socks5:// or socks5h://."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def teach(
        self, task: str, examples: Iterable[Example | Mapping[str, Any]] | Any, labels: Any = None
    ) -> SupportResponse:
        """Takes examples, a DataFrame, or texts and their `labels`. One request, so all are stored or none."""
        return self._call(SupportResponse, "POST", _path(task, "support"), {"examples": examples_of(examples, labels)})

    def predict(self, task: str, texts: Iterable[str] | Any, **options: Unpack[ReplyOptions]) -> PredictResponse:
        """The whole answer, for a task of any kind. `texts` may be pandas' or numpy's, and a missing one gets None."""
        found = queries_of(texts)
        body = {"texts": [text for text in found if text is not None], **options}
        answer = self._call(PredictResponse, "POST", _path(task, "predict"), body)
        return answer.model_copy(update={"predictions": in_place(texts, found, answer.predictions)})

    def classify(
        self, task: str, texts: Iterable[str] | Any, evidence: bool = False, top_k: int | None = None
    ) -> Predictions[LabelPrediction]:
        """Takes any number of texts, in as many requests as that needs."""
        options: ReplyOptions = {"top_k": top_k} if top_k is not None else {}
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

    def tasks(self) -> Iterator[TaskInfo]:
        return (task for page in self._pages(TaskPage, "/tasks") for task in page.tasks)

    def examples(self, task: str) -> Iterator[Example]:
        return (example for page in self._pages(ExamplePage, _path(task, "support")) for example in page.examples)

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

    def report(self, task: str) -> Report:
        return self._call(Report, "GET", _path(task, "report"))

    def relabel(self, task: str, old: str, new: str) -> None:
        self._send("POST", _path(task, "relabel"), {"from": old, "to": new}, removes=True)

    def forget(self, task: str, example: str) -> None:
        self._send("DELETE", _path(task, "support", example), removes=True)

    def erase(self, task: str) -> None:
        self._send("DELETE", _path(task), removes=True)

    def _pages(self, model: type[M], path: str) -> Iterator[M]:
        cursor: str | None = ""
        while cursor is not None:
            page = self._call(model, "GET", f"{path}?{httpx.QueryParams(limit=_PAGE, cursor=cursor)}")
            yield page
            cursor = dict(page)["next"]

    def _call(self, model: type[M], method: str, path: str, body: object = None) -> M:
        content = self._send(method, path, body).content
        try:
            return model.model_validate_json(content, extra="ignore")  # A newer service may add fields.
        except ValueError:
            raise ServiceError(f"{self._address} does not answer as a MemIML service does.") from None

    def _send(
        self, method: str, path: str, body: object = None, stream: bool = False, removes: bool = False
    ) -> httpx.Response:
        """If a call `removes` something and an answer to it was lost, then a later 404 means that it worked."""
        is_lines = isinstance(body, bytes)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body, default=to_jsonable_python)
        headers = {"Content-Type": "application/jsonl" if is_lines else "application/json"}
        request = self._http.build_request(method, path, content=content, headers=headers)
        may_be_applied = False

        def attempt() -> httpx.Response:
            nonlocal may_be_applied
            try:
                response = self._http.send(request, stream=stream)
                if response.is_success or (removes and may_be_applied and response.status_code == 404):
                    return response
                may_be_applied |= response.status_code >= 500
                raise _refusal(response)
            except httpx.TransportError as cause:
                problem = f"No answer from {self._address} ({type(cause).__name__})."
                if isinstance(cause, httpx.ReadTimeout | httpx.UnsupportedProtocol):
                    raise ServiceError(problem) from cause
                may_be_applied |= not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
                error = ServiceError(f"{problem} Is `memiml serve` running there?")
                error.retry_after = 0
                raise error from cause

        return Retrying(
            retry=retry_if_exception(lambda error: getattr(error, "retry_after", None) is not None),
            stop=stop_after_attempt(self._retries + 1),
            wait=_pause,
            sleep=time.sleep,
            reraise=True,
        )(attempt)

    @property
    def _address(self) -> httpx.URL:
        return self._http.base_url.copy_with(username=None, password=None)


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


def _refusal(response: httpx.Response) -> ServiceError:
    try:
        detail = str(json.loads(response.read())["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"The service answered {response.status_code} {response.reason_phrase}."
    error = ServiceError(detail, response.status_code)
    asked = int(seconds) if (seconds := response.headers.get("Retry-After", "")).isdecimal() else 0
    if response.status_code in _PASSING and asked <= _LONGEST_PAUSE:
        error.retry_after = asked
    return error


def _pause(state: RetryCallState) -> float:
    """Doubles with each attempt, is at least what the service asked for, and differs a little between callers."""
    asked: float = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
    return max(asked, min(0.05 * 2.0**state.attempt_number, _LONGEST_PAUSE)) * random.uniform(1, 1.25)
