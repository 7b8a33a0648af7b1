"""The examples that teach a task, and the rules that a support set obeys."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from memiml_core.types.config import Posted
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.labels import MAX_LABEL_LENGTH, Spellings, clean_label
from memiml_core.types.labels import fold_label as fold_label
from memiml_core.types.steps import Steps, run

Kind = Literal["classification", "multilabel", "dialogue"]

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:@+-]{0,127}$"
MAX_TEXT_LENGTH = 100_000
MAX_LABELS = 1_000
MAX_MESSAGES = 2_000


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
    id: Id | None = None
    """Posting an id again replaces its example. By default it is a hash of the text."""

    def content(self) -> object:
        raise NotImplementedError

    @property
    def label_set(self) -> tuple[str, ...]:
        return ()

    @property
    def digest(self) -> str:
        """A hash of the text alone, whatever its labels or id."""
        return hashlib.sha256(json.dumps(self.content()).encode()).hexdigest()[:24]

    @property
    def identity(self) -> str:
        return self.id or self.digest


class Labelled(_Example):
    kind = "classification"
    text: Text
    label: Label

    def content(self) -> object:
        return self.text

    @property
    def label_set(self) -> tuple[str, ...]:
        return (self.label,)


class MultiLabelled(_Example):
    kind = "multilabel"
    text: Text
    labels: tuple[Label, ...] = Field(max_length=MAX_LABELS, fail_fast=True)

    def content(self) -> object:
        return self.text

    @property
    def label_set(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.labels)))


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

    @model_validator(mode="after")
    def _has_the_voice(self) -> "Dialogue":
        if all(message.role == "user" for message in self.messages):
            raise PydanticCustomError("no_voice", "Needs an `assistant` message: that is the voice to learn")
        return self


class Fact(_Said):
    fact: Text

    def content(self) -> object:
        return {"fact": self.fact}


def _shape(example: Any) -> str | None:
    fields = example if isinstance(example, Mapping) else getattr(example, "__dict__", {})
    return next((f"<{field}>" for field in ("messages", "fact", "labels", "label") if field in fields), None)


Example = Labelled | MultiLabelled | Dialogue | Fact
TaggedExample = Annotated[
    Annotated[Labelled, Tag("<label>")]
    | Annotated[MultiLabelled, Tag("<labels>")]
    | Annotated[Dialogue, Tag("<messages>")]
    | Annotated[Fact, Tag("<fact>")],
    Discriminator(
        _shape,
        custom_error_type="example_shape",
        custom_error_message="An example needs `text` and `label`, `text` and `labels`, `messages`, or `fact`",
    ),
]
EXAMPLE: TypeAdapter[Example] = TypeAdapter(TaggedExample)
_TAGS = {"<label>", "<labels>", "<messages>", "<fact>"}


def describe_errors(errors: Sequence[ErrorDetails], root: str = "") -> str:
    """Names the first few invalid fields, as in `examples[2].label`, without quoting their values."""
    sentences = []
    for error in errors[:5]:
        steps = [f"[{s}]" if isinstance(s, int) else f".{s[:60]}" for s in error["loc"] if s not in _TAGS]
        field = (root + "".join(steps)).lstrip(".")
        sentences.append(f"{field}: {error['msg']}." if field else f"{error['msg']}.")
    return " ".join(sentences) + (f" And {len(errors) - 5} more." if len(errors) > 5 else "")


def support_set(rows: Iterable[Example | Mapping[str, Any]], *, stamp: bool = False) -> list[Example]:
    """Validates examples that belong together. Each id comes back once, in the order first given.

    With `stamp`, dialogues and facts without a time get the present one, a microsecond apart in the order given.
    """
    return run(check_support(rows, stamp=stamp))


def check_support(rows: Iterable[Example | Mapping[str, Any]], *, stamp: bool = False) -> Steps[list[Example]]:
    """`support_set`, with a pause after each row."""
    rows, now = list(rows), datetime.now(UTC)
    first: dict[str, tuple[int, Example]] = {}
    spellings = Spellings()
    kind = None
    for row, fields in enumerate(rows):
        try:
            example = EXAMPLE.validate_python(fields)
        except ValidationError as error:
            raise InvalidInputError(describe_errors(error.errors(), f"examples[{row}]")) from None
        if stamp and isinstance(example, _Said) and example.time is None:
            example = example.model_copy(update={"time": now - timedelta(microseconds=len(rows) - row)})
        kind = kind or example.kind
        if example.kind != kind:
            raise _clash(0, row, f"are of different kinds, {kind} and {example.kind}. A task has one kind")
        other, twin = first.setdefault(example.identity, (row, example))
        if twin.label_set != example.label_set:
            raise _clash(other, row, "have the same text or id but different labels. Keep one of them")
        if twin.content() != example.content():
            raise _clash(other, row, "have the same id but different content. Give each its own id")
        if isinstance(example, _Said) and isinstance(twin, _Said) and example.seconds > twin.seconds:
            first[example.identity] = other, example
        for label in example.label_set:
            spellings.add(label, f"examples[{row}]")
        yield None
    if len(spellings) > MAX_LABELS:
        raise InvalidInputError(f"examples: {len(spellings)} labels, where a task can have {MAX_LABELS}.")
    return [example for _, example in first.values()]


def relabelled(example: Example, names: Mapping[str, str]) -> Example:
    """The example with those of its labels replaced that `names` has."""
    if isinstance(example, Labelled):
        return example.model_copy(update={"label": names.get(example.label, example.label)})
    if isinstance(example, MultiLabelled):
        return example.model_copy(update={"labels": tuple(dict.fromkeys(names.get(x, x) for x in example.labels))})
    return example


def _clash(first: int, second: int, problem: str) -> InvalidInputError:
    return InvalidInputError(f"examples[{first}] and examples[{second}] {problem}.")
