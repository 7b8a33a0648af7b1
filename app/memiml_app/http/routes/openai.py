"""OpenAI's chat completions, with a dialogue task's id as the `model`."""

import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from memiml_app import limits
from memiml_app.http.replying import ReplyJob
from memiml_app.http.routes.context import BEARER, App, Route, Task, Tenant, unless_abandoned
from memiml_app.store.base import TaskRef
from memiml_core.dialogue.decoding.decoder import Reply
from memiml_core.dialogue.learner import Completion
from memiml_core.types.errors import InvalidInputError, TaskConflictError
from memiml_core.types.examples import MAX_MESSAGES, MAX_TEXT_LENGTH, Id, Message, describe_errors
from memiml_core.types.predictions import MAX_REPLY_TOKENS, Options

router = APIRouter(prefix="/v1", tags=["openai"], dependencies=[BEARER], route_class=Route)

_Content = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]


class TextPart(BaseModel):
    type: Literal["text"]
    text: _Content


class RefusalPart(BaseModel):
    """What an assistant said in declining, which is part of the conversation like any other line."""

    type: Literal["refusal"]
    text: _Content = Field(alias="refusal")


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: _Content | Annotated[list[TextPart | RefusalPart], Field(fail_fast=True)] | None = None

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.content) if isinstance(self.content, list) else self.content or ""


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """OpenAI's other fields are accepted and have no effect."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "sam", "messages": [{"role": "user", "content": "Any pets?"}]}]}
    )
    model: Id
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    n: int | None = None
    stop: str | Annotated[list[str], Field(fail_fast=True)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    def options(self) -> Options:
        given = self.model_dump(include={"temperature", "top_p", "seed", "n", "stop"}, exclude_none=True)
        if isinstance(self.stop, str):
            given["stop"] = [self.stop]
        if self.top_p == 0:
            given |= {"top_p": 1, "temperature": 0}
        if (limit := self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens) is not None:
            given["max_tokens"] = min(limit, MAX_REPLY_TOKENS)
        return Options(**given)


@router.post("/chat/completions", response_model=None)
async def complete_chat(request: Request, app: App, tenant: Tenant, body: ChatRequest) -> Response | dict[str, Any]:
    """A reply in the task's voice. `system` messages are context for this request only."""
    said = [message for message in body.messages if message.text.strip()]
    notes = [message.text for message in said if message.role in ("system", "developer")]
    try:
        options = body.options()
        context = [Message(role=m.role, content=m.text) for m in said if m.role == "user" or m.role == "assistant"]
    except ValidationError as error:
        raise InvalidInputError(describe_errors(error.errors())) from None
    if not context:
        raise InvalidInputError("messages: give at least one `user` or `assistant` message with text.")
    task = await app.states.current(TaskRef(tenant, body.model))
    job = ReplyJob(app.scheduler, tenant, task, context, options, notes)
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": body.model}
    if body.stream:
        return _stream(job, head, bool(body.stream_options and body.stream_options.include_usage))
    completion = await unless_abandoned(request, job.completion)
    choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": reply.text},
            "finish_reason": _reason(reply),
        }
        for index, reply in enumerate(completion.replies)
    ]
    return head | {"object": "chat.completion", "choices": choices, "usage": _usage(completion)}


@router.get("/models")
async def list_models(app: App, tenant: Tenant) -> dict[str, Any]:
    """The dialogue tasks."""
    ids: list[str] = []
    after = ""
    while page := await app.store.tasks(tenant, after, limits.PAGE_SIZE):
        ids += [task for task, record in page.items() if record.kind == "dialogue"]
        after = max(page)
    return {"object": "list", "data": [_model(TaskRef(tenant, id)) for id in ids]}


@router.get("/models/{id}")
async def describe_model(app: App, ref: Task) -> dict[str, Any]:
    if app.states.existing(ref, await app.store.get(ref)).kind != "dialogue":
        raise TaskConflictError("Only a dialogue task is a chat model.")
    return _model(ref)


def _stream(job: ReplyJob, head: dict[str, Any], with_usage: bool) -> Response:
    head = head | {"object": "chat.completion.chunk"}
    started: set[int] = set()

    def chunk(index: int, delta: dict[str, str], reason: str | None = None) -> dict[str, Any]:
        role = {} if index in started else {"role": "assistant"}
        started.add(index)
        return head | {"choices": [{"index": index, "delta": role | delta, "finish_reason": reason}]}

    def ending(completion: Completion) -> Iterator[dict[str, Any]]:
        yield from (chunk(index, {}, _reason(reply)) for index, reply in enumerate(completion.replies))
        if with_usage:
            yield head | {"choices": [], "usage": _usage(completion)}

    return job.stream("/v1/", lambda index, text: chunk(index, {"content": text}), ending)


def _reason(reply: Reply) -> str:
    return "stop" if reply.finished else "length"


def _usage(completion: Completion) -> dict[str, int]:
    read, written = completion.prompt_tokens, sum(reply.tokens for reply in completion.replies)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _model(ref: TaskRef) -> dict[str, Any]:
    return {"id": ref.task, "object": "model", "created": 0, "owned_by": ref.tenant}
