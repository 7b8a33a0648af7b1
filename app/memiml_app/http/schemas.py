"""The bodies of the task routes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from memiml_app import limits
from memiml_core.types.config import Frozen, Posted
from memiml_core.types.examples import Id, Kind, Label, Message, Messages, TaggedExample, Text
from memiml_core.types.predictions import Evidence, LabelPrediction, Options, ReplyPrediction, Suggestion
from memiml_core.types.reports import Report


def _examples(*bodies: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


class Problem(Frozen):
    detail: str = Field(description="What is wrong, and what to do about it.")


class SupportRequest(Posted):
    model_config = _examples(
        {
            "examples": [
                {"text": "Works a treat.", "label": "positive"},
                {"text": "Broke in a week.", "label": "negative"},
            ]
        },
        {
            "examples": [
                {"label": "billing", "description": "Charges, invoices and refunds."},
                {"label": "delivery", "description": "Parcels that are late, lost or damaged."},
                {"unlabelled": "Where is my parcel?"},
            ]
        },
        {"examples": [{"text": "I was charged twice and the app crashed.", "labels": ["billing", "bug"]}]},
        {
            "examples": [
                {
                    "messages": [
                        {"role": "user", "content": "Busy day?"},
                        {"role": "assistant", "content": "Ten hours of welding!"},
                    ]
                },
                {"id": "pets", "fact": "I have two dogs."},
            ]
        },
    )
    examples: list[TaggedExample] = Field(max_length=limits.EXAMPLES_PER_REQUEST, fail_fast=True)
    remove: list[Id] = Field(
        default=[], max_length=limits.EXAMPLES_PER_TASK, fail_fast=True, description="Ids to erase in the same step."
    )
    only_existing: bool = Field(default=False, description="Refuse unless the task holds every id that is named.")
    adapt: bool = Field(default=True, description="False leaves adapting to the next use, as when more will follow.")

    @model_validator(mode="after")
    def _changes_something(self) -> "SupportRequest":
        if not (self.examples or self.remove):
            raise PydanticCustomError("too_short", "examples: give at least 1, or some ids in `remove`")
        return self


class SupportResponse(Frozen):
    task: str
    kind: Kind
    revision: str
    added: int
    replaced: int
    removed: int = 0
    total: int
    ids: list[str] = Field(description="One for each example, in the order posted.")
    new_ids: list[str] = Field(default=[], description="Those that the task did not have.")
    unreadable: list[str] = Field(description="Examples that were stored, but that the task's model cannot read.")


class UploadResponse(SupportResponse):
    notes: list[str] = Field(description="How the file was read.")


class PredictRequest(Options):
    model_config = _examples(
        {"text": "Stopped working after two days."},
        {"texts": ["Love it.", "Not worth the money."], "evidence": True},
        {"messages": [{"role": "user", "content": "Do you have any pets?"}], "n": 3},
    )
    text: Text | None = Field(default=None, description="For dialogue, short for one `user` message.")
    texts: list[Text] | None = Field(default=None, min_length=1, max_length=limits.TEXTS_PER_REQUEST, fail_fast=True)
    messages: Messages | None = None
    stream: bool = Field(default=False, description="Sends a reply as server-sent events while it is written.")

    @model_validator(mode="after")
    def _has_one_input(self) -> "PredictRequest":
        if sum(given is not None for given in (self.text, self.texts, self.messages)) != 1:
            raise PydanticCustomError("input", "Give exactly one of `text`, `texts` and `messages`")
        if self.stream and self.texts:
            raise PydanticCustomError("stream", "`stream` takes one input: give `text` or `messages`")
        return self

    @property
    def queries(self) -> list[str | Sequence[Message]]:
        return [given for given in (self.text, self.messages, *(self.texts or ())) if given]

    @property
    def options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in self.model_fields_set & Options.model_fields.keys()})


class PredictResponse(Frozen):
    task: str
    revision: str
    model: str
    predictions: list[LabelPrediction] | list[ReplyPrediction]


class SearchResponse(Frozen):
    task: str
    revision: str
    evidence: list[Evidence] = Field(description="Nearest first.")


class EvaluateRequest(Posted):
    model_config = _examples({"examples": [{"text": "Not worth the money.", "label": "negative"}]})
    examples: list[TaggedExample] = Field(min_length=1, max_length=limits.EXAMPLES_PER_TASK, fail_fast=True)


class ReportResponse(Report):
    task: str
    revision: str
    model: str


class NextRequest(Posted):
    model_config = _examples({"texts": ["Where is my parcel?", "Love it.", "It will do."], "limit": 2})
    texts: list[Text] = Field(min_length=1, max_length=limits.TEXTS_PER_REQUEST, fail_fast=True)
    limit: int = Field(default=10, ge=1, le=limits.SUGGESTIONS)


class NextResponse(Frozen):
    task: str
    revision: str
    examples: list[Suggestion] = Field(description="Best first.")


class TaskRequest(Posted):
    """Omitted fields stay as they are."""

    model_config = _examples({"kind": "dialogue", "ttl_seconds": 86400}, {"kind": "classification", "model": "dmin"})
    kind: Kind | None = Field(default=None, description="Needed for a new task.")
    model: Id | None = Field(default=None, description="Null follows the service's default for the kind.")
    ttl_seconds: int | None = Field(
        default=None,
        ge=1,
        le=limits.TTL_SECONDS,
        strict=True,
        description="Counts from the last write. Null is for ever.",
    )
    voice: Label | None = Field(default=None, description="Whose voice it is, to show. It changes no answer.")


class TaskHead(TaskRequest):
    """The first line of a whole task."""

    kind: Kind
    voice: Label | None = Field(default=None, exclude_if=lambda voice: voice is None)
    total: int = Field(ge=0, description="How many examples follow.")


class RelabelRequest(Posted):
    model_config = _examples({"from": "neg", "to": "negative"})
    old: Label = Field(alias="from")
    new: Label = Field(alias="to")


class TaskInfo(Frozen):
    task: str
    kind: Kind
    total: int = Field(description="Examples of every type.")
    labelled: int = 0
    unlabelled: int = 0
    labels: dict[str, int] = Field(description="How many labelled examples each has: 0 if it is only declared.")
    declared: list[str] = Field(default=[], description="The labels that have a declaration.")
    voice: str | None = None
    revision: str
    model: str
    chosen_model: str | None = Field(default=None, description="Null if the task follows the default.")
    ttl_seconds: int | None
    expires_at: datetime | None


class TaskPage(Frozen):
    tasks: list[TaskInfo]
    next: str | None = Field(description="The `cursor` for the next page.")


class ExamplePage(Frozen):
    examples: list[TaggedExample]
    next: str | None = Field(description="The `cursor` for the next page.")


class Status(Frozen):
    status: str
    warning: str | None = Field(
        default=None, exclude_if=lambda warning: warning is None, description="A promise that cannot be kept just now."
    )
