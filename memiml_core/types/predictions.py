"""What a caller asks for and gets back. The service sends these models as they are."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from memiml_core.types.config import Frozen, Posted
from memiml_core.types.examples import Label, Text

MAX_REPLY_TOKENS = 256
MAX_CANDIDATES, MAX_CANDIDATE_LENGTH = 64, 4_000
MAX_EVIDENCE_LENGTH = 1_000
"""Characters of one quoted text. An answer may quote the same long example thousands of times."""


def _optional() -> Any:
    """A field that is left out of the JSON when it does not apply."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Options(Posted):
    """`evidence` applies to every kind of task, `top_k` and `aspect` to labels, and the rest to dialogue."""

    evidence: bool = Field(default=False, description="Also return the memory slots that each answer read.")
    top_k: int | None = Field(default=None, ge=1, description="For labels: return only this many top `scores`.")
    aspect: Label | None = Field(default=None, description="For labels: judge the texts on this aspect.")
    max_tokens: int = Field(default=128, ge=1, le=MAX_REPLY_TOKENS)
    temperature: float = Field(default=0, ge=0, le=2, description="Above 0, replies are sampled.")
    top_p: float = Field(default=1, gt=0, le=1)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63, description="Makes sampling repeatable.")
    beams: int = Field(default=1, ge=1, le=8, description="1 is greedy. Left out, the surest of three is sent.")
    n: int = Field(default=1, ge=1, le=8, description="How many distinct replies to suggest.")
    stop: tuple[Annotated[str, StringConstraints(min_length=1, max_length=100)], ...] = Field(
        default=(), max_length=4, fail_fast=True, description="A reply ends before the first of these."
    )
    candidates: tuple[Annotated[Text, StringConstraints(max_length=MAX_CANDIDATE_LENGTH)], ...] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_CANDIDATES,
        fail_fast=True,
        description="Replies written elsewhere, to rank instead of writing any.",
    )

    @model_validator(mode="after")
    def _searches_or_samples(self) -> "Options":
        if self.beams > 1 and self.temperature > 0:
            raise PydanticCustomError("beams", "Beam search does not sample: leave out `beams` or `temperature`")
        return self


class Search(Posted):
    text: Text
    limit: int = Field(default=10, ge=1, le=100)


class Evidence(Frozen):
    id: str = Field(description="The example that the slot came from.")
    text: str
    cue: str | None = _optional()
    """For dialogue: the message that the line answered."""
    aspect: str | None = _optional()
    label: str | None = _optional()
    labels: list[str] | None = _optional()
    distance: float = Field(description="From the query's key: 0 for the same text, 2 at most.")
    truncated: bool | None = _optional()
    """True if `text` or `cue` is only the start of what the example holds."""

    @model_validator(mode="before")
    @classmethod
    def _cut_long_texts(cls, fields: Any) -> Any:
        for name in ("text", "cue") if isinstance(fields, dict) else ():
            if isinstance(text := fields.get(name), str) and len(text) > MAX_EVIDENCE_LENGTH:
                fields = fields | {name: text[:MAX_EVIDENCE_LENGTH], "truncated": True}
        return fields


class LabelPrediction(Frozen):
    label: str | None = _optional()
    labels: list[str] | None = _optional()
    confidence: float
    scores: dict[str, float]
    familiarity: float = Field(description="How like the task's examples the text is. 1 is the same as one.")
    abstain: bool = Field(description="The text is unlike the task's examples, or the model cannot read it.")
    truncated: bool = Field(description="The text was too long to be read to its end.")
    evidence: list[Evidence] | None = _optional()


class Suggestion(Frozen):
    """An unlabelled text that is worth labelling, with the present guess if the task can make one."""

    id: str
    text: str
    label: str | None = Field(description="For a multi-label task, the likeliest of its labels.")
    labels: list[str] | None = _optional()
    confidence: float


class Candidate(Frozen):
    text: str
    log_probability: float = Field(description="The natural log of the chance that the voice says exactly this.")
    score: float = Field(description="How well it suits this voice and conversation, whatever its length.")


class ReplyPrediction(Frozen):
    reply: str
    replies: list[str] | None = _optional()
    confidence: float = Field(description="The chance that the reply could be sent as it is.")
    confidences: list[float] | None = _optional()
    """One for each of `replies`."""
    abstain: bool = Field(description="Show no suggestion.")
    truncated: bool = Field(description="`max_tokens` cut the reply short.")
    candidates: list[Candidate] | None = _optional()
    evidence: list[Evidence] | None = _optional()
