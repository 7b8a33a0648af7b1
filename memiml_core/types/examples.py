"""The examples that teach a task."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from operator import not_
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    TypeAdapter,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from memiml_core.types.config import Posted
from memiml_core.types.labels import MAX_LABEL_LENGTH, clean_label
from memiml_core.types.labels import fold_label as fold_label
from memiml_core.types.steps import Steps

Kind = Literal["classification", "multilabel", "dialogue"]

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:@+-]{0,127}$"
MAX_TEXT_LENGTH = 100_000
MAX_DESCRIPTION_LENGTH = 4_000
MAX_LABELS = 1_000
MAX_MESSAGES = 2_000
_DIGEST_LENGTH = 24


def _not_blank(text: str) -> str:
    if not text.strip():
        raise PydanticCustomError("blank", "Must not be empty or only spaces")
    return text


def _integer_as_digits(label: object) -> object:
    return str(label) if type(label) is int else label


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise PydanticCustomError("time", "Must lie between the years 1 and 9999 in UTC") from None


Id = Annotated[str, StringConstraints(pattern=ID_PATTERN)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH), AfterValidator(_not_blank)]
Label = Annotated[
    str,
    StringConstraints(max_length=MAX_LABEL_LENGTH),
    AfterValidator(_not_blank),
    AfterValidator(clean_label),
    BeforeValidator(_integer_as_digits, json_schema_input_type=str | int),
]


class Message(Posted):
    role: Literal["user", "assistant"]
    """`assistant` is the voice to learn, `user` its partner."""
    content: Text


Messages = Annotated[tuple[Message, ...], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]


class _Example(Posted):
    kind: ClassVar[Kind]
    """The kind of task that it makes. `kind_of` says which others it can join."""
    id: Id | None = None
    """Posting an id again replaces its example."""

    def content(self) -> object:
        raise NotImplementedError

    @property
    def words(self) -> str:
        """Its text, whatever the field is called."""
        raise NotImplementedError

    @property
    def label_set(self) -> tuple[str, ...]:
        return ()

    @property
    def digest(self) -> str:
        """A hash of what a model reads of it. Examples with one digest have the same features."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        """Without the underscore, `dict(example)` would list it."""
        return _hash(self.content())

    def work_out_digest(self) -> Steps[None]:
        """Makes `digest` ready, with pauses if that takes long."""
        yield from ()

    @property
    def default_id(self) -> str:
        return self.digest

    @property
    def identity(self) -> str:
        return self.id or self.default_id

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        if set(update or ()) - {"id", "time"}:
            copy.__dict__.pop("_digest", None)
        return copy


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:_DIGEST_LENGTH]


class _Judged(_Example):
    """A text with the answer that it should get."""

    text: Text
    aspect: Label | None = Field(
        default=None, exclude_if=lambda aspect: aspect is None, description="What in the text the answer concerns."
    )
    picked_for_review: bool = Field(
        default=False,
        exclude_if=not_,
        description="Picked for being hard, so reports do not take it as typical.",
    )

    def content(self) -> object:
        return self.text if self.aspect is None else {"text": self.text, "aspect": self.aspect}

    @property
    def words(self) -> str:
        return self.text


class Labelled(_Judged):
    kind = "classification"
    label: Label

    @property
    def label_set(self) -> tuple[str, ...]:
        return (self.label,)


class MultiLabelled(_Judged):
    kind = "multilabel"
    labels: tuple[Label, ...] = Field(max_length=MAX_LABELS, fail_fast=True)

    @property
    def label_set(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.labels)))


class Declaration(_Example):
    """Says that a label exists, and what it means."""

    kind = "classification"
    label: Label
    description: Annotated[str, StringConstraints(max_length=MAX_DESCRIPTION_LENGTH)]

    def content(self) -> object:
        return {"label": self.label, "description": self.description}

    @property
    def words(self) -> str:
        return self.description

    @property
    def label_set(self) -> tuple[str, ...]:
        return (self.label,)

    @property
    def default_id(self) -> str:
        """The label's alone, so that declaring it again replaces its description."""
        return _hash({"label": fold_label(self.label)})


class Unlabelled(_Example):
    """A text from the task's traffic. It has the id that it would have with a label."""

    kind = "classification"
    unlabelled: Text

    def content(self) -> object:
        return self.unlabelled

    @property
    def words(self) -> str:
        return self.unlabelled


class _Said(_Example):
    """Something that a voice said. Where two disagree, the later holds."""

    kind = "dialogue"
    time: Annotated[datetime, AfterValidator(_in_utc)] | None = Field(
        default=None,
        exclude_if=lambda time: time is None,
        description="When it was said, in UTC unless it names a zone. By default, when it arrives.",
    )

    @property
    def seconds(self) -> float:
        """Its place in time. One that was stored without a time comes before all others."""
        return self.time.timestamp() if self.time else -math.inf


class Dialogue(_Said):
    messages: Messages

    def content(self) -> object:
        return [[message.role, message.content] for message in self.messages]

    def work_out_digest(self) -> Steps[None]:
        """`_hash`, a message at a time."""
        if "_digest" not in self.__dict__:
            digest = hashlib.sha256()
            for number, message in enumerate(self.messages):
                digest.update(f"{', ' if number else '['}{json.dumps([message.role, message.content])}".encode())
                yield None
            digest.update(b"]")
            self.__dict__["_digest"] = digest.hexdigest()[:_DIGEST_LENGTH]

    @property
    def words(self) -> str:
        return "\n".join(message.content for message in self.messages)

    @model_validator(mode="after")
    def _has_the_voice(self) -> "Dialogue":
        if all(message.role == "user" for message in self.messages):
            raise PydanticCustomError("no_voice", "Needs an `assistant` message: that is the voice to learn")
        return self


class Fact(_Said):
    fact: Text

    def content(self) -> object:
        return {"fact": self.fact}

    @property
    def words(self) -> str:
        return self.fact


def _shape(example: Any) -> str | None:
    fields = example if isinstance(example, Mapping) else getattr(example, "__dict__", {})
    if "description" in fields and "text" not in fields:
        return "<description>"
    shapes = ("messages", "fact", "labels", "label", "unlabelled")
    return next((f"<{field}>" for field in shapes if field in fields), None)


Judged = Labelled | MultiLabelled
Example = Labelled | MultiLabelled | Declaration | Unlabelled | Dialogue | Fact
TaggedExample = Annotated[
    Annotated[Labelled, Tag("<label>")]
    | Annotated[MultiLabelled, Tag("<labels>")]
    | Annotated[Declaration, Tag("<description>")]
    | Annotated[Unlabelled, Tag("<unlabelled>")]
    | Annotated[Dialogue, Tag("<messages>")]
    | Annotated[Fact, Tag("<fact>")],
    Discriminator(
        _shape,
        custom_error_type="example_shape",
        custom_error_message=(
            "An example needs `text` and `label`, `text` and `labels`, `label` and `description`, `unlabelled`, "
            "`messages`, or `fact`"
        ),
    ),
]
EXAMPLE: TypeAdapter[Example] = TypeAdapter(TaggedExample)
_TAGS = {"<label>", "<labels>", "<description>", "<unlabelled>", "<messages>", "<fact>"}


def describe_errors(errors: Sequence[ErrorDetails], root: str = "") -> str:
    """Names the first few invalid fields, as in `examples[2].label`, without quoting their values."""
    # A list whose first item is invalid is also said to be too short.
    errors = [*errors[:1], *(error for error in errors[1:] if error["type"] != "too_short")]
    sentences = []
    for error in errors[:5]:
        steps = [f"[{s}]" if isinstance(s, int) else f".{s[:60]}" for s in error["loc"] if s not in _TAGS]
        field = (root + "".join(steps)).lstrip(".")
        sentences.append(f"{field}: {error['msg']}." if field else f"{error['msg']}.")
    return " ".join(sentences) + (f" And {len(errors) - 5} more." if len(errors) > 5 else "")
