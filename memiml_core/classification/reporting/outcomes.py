"""One tested example with its prediction: what every figure of a report is made from."""

import math
from typing import NamedTuple

from memiml_core.types.examples import Judged
from memiml_core.types.predictions import MAX_EVIDENCE_LENGTH, LabelPrediction
from memiml_core.types.reports import Case


class Forecast(NamedTuple):
    """What the model's own scores say of its answer."""

    right: float
    """The chance that all of it is right."""
    tags: float
    """How many labels the text has or gets."""
    found: float
    """How many it both has and gets."""

    @classmethod
    def of(cls, prediction: LabelPrediction) -> "Forecast":
        if prediction.label is not None:
            return cls(prediction.confidence, 1, prediction.confidence)
        scores, given = prediction.scores, prediction.labels or ()
        found = sum(scores.get(label, 0) for label in given)
        tags = len(given) + sum(scores.values()) - found
        return cls(math.prod(max(score, 1 - score) for score in scores.values()), tags, found)


class Outcome(NamedTuple):
    example: Judged
    taught: frozenset[str]
    predicted: frozenset[str]
    confidence: float
    forecast: Forecast

    @classmethod
    def of(cls, example: Judged, prediction: LabelPrediction) -> "Outcome":
        predicted = frozenset(prediction.labels or () if prediction.label is None else [prediction.label])
        return cls(example, frozenset(example.label_set), predicted, prediction.confidence, Forecast.of(prediction))

    @property
    def is_right(self) -> bool:
        return self.taught == self.predicted

    def case(self) -> Case:
        return Case(
            id=self.example.identity,
            text=self.example.text[:MAX_EVIDENCE_LENGTH],
            aspect=self.example.aspect,
            labels=sorted(self.taught),
            predicted=sorted(self.predicted),
            confidence=self.confidence,
            truncated=len(self.example.text) > MAX_EVIDENCE_LENGTH,
        )
