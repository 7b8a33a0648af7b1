"""What a report holds. `classification/reporting` makes one. Every interval is a 90% one."""

from typing import Literal

from pydantic import Field

from memiml_core.types.config import Frozen

Interval = tuple[float, float]


class LabelFigures(Frozen):
    examples: int
    accuracy: float | None = Field(description="Recall: the share of its tested examples that got it.")
    accuracy_interval: Interval | None
    precision: float | None = Field(description="The share of the examples that got it which have it.")
    f1: float | None
    missed: int
    extra: int


class Case(Frozen):
    """An example, and what was predicted for it."""

    id: str
    text: str
    aspect: str | None = Field(default=None, exclude_if=lambda aspect: aspect is None)
    labels: list[str]
    predicted: list[str]
    confidence: float
    truncated: bool = Field(default=False, exclude_if=lambda cut: not cut, description="`text` is only its start.")


class Mistake(Frozen):
    """A label that was missed or wrongly given. Only the commonest mistakes come with `ids` and `examples`."""

    label: str
    count: int
    ids: list[str]
    examples: list[Case]


class Confusion(Mistake):
    predicted: str


class Coverage(Frozen):
    """What answering only at or above a `confidence` would give."""

    confidence: float
    coverage: float
    precision: float


class Contradiction(Frozen):
    """Examples that have one text and aspect, but for case, spacing and punctuation, and different labels."""

    ids: list[str]
    text: str
    labels: list[str]


class Report(Frozen):
    kind: Literal["classification", "multilabel"]
    verdict: str = Field(description="What the figures come to, in a sentence or three.")
    conclusive: bool = Field(description="False if there are too few examples to tell how good the task is.")
    evaluated: int = Field(description="How many examples were tested.")
    f1: float | None = Field(default=None, description="For a multi-label task, over all its tags together.")
    f1_interval: Interval | None = None
    precision: float | None = None
    recall: float | None = None
    accuracy: float = Field(description="The share of new texts that get exactly their labels.")
    accuracy_interval: Interval
    balanced_accuracy: float = Field(description="The labels' mean recall.")
    balanced_accuracy_interval: Interval
    left_out_accuracy: float = Field(description="The plain share of the tested examples that got their labels.")
    chance: float = Field(description="The accuracy of always giving the commonest answer.")
    labels: dict[str, LabelFigures]
    confusions: list[Confusion]
    missed: list[Mistake]
    extra: list[Mistake]
    coverage: list[Coverage]
    mislabelled: list[Case] = Field(default=[], description="Surest first.")
    contradictions: list[Contradiction] = Field(default=[])
    overlap: int = Field(default=0, description="Of examples given to evaluate, those that the task was taught.")
