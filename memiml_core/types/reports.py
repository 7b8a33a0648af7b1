"""What a task's report holds. `classification/report.py` makes one."""

from pydantic import Field

from memiml_core.types.config import Frozen


class LabelFigures(Frozen):
    examples: int
    accuracy: float | None = Field(description="The share of its examples that got it. Null with only one example.")
    precision: float | None = Field(description="The share of the examples that got it which have it.")


class Confusion(Frozen):
    label: str
    predicted: str
    count: int


class Suspect(Frozen):
    id: str
    text: str
    labels: list[str]
    predicted: list[str]
    confidence: float


class Contradiction(Frozen):
    """Examples that have one text, but for case, spacing and punctuation, and different labels."""

    ids: list[str]
    text: str
    labels: list[str]


class Report(Frozen):
    evaluated: int = Field(description="Examples that could be left out: their labels have others.")
    accuracy: float = Field(description="The share of those that got exactly their labels.")
    labels: dict[str, LabelFigures]
    confusions: list[Confusion]
    mislabelled: list[Suspect]
    contradictions: list[Contradiction]
