"""One tested example with its prediction: what every figure of a report is made from."""

import math
from typing import NamedTuple

from memiml_core.types.examples import Judged
from memiml_core.types.predictions import MAX_EVIDENCE_LENGTH, LabelPrediction
from memiml_core.types.reports import Case


class Outcome(NamedTuple):
    example: Judged
    taught: frozenset[str]
    predicted: frozenset[str]
    confidence: float
    chance_right: float

    @classmethod
    def of(cls, example: Judged, prediction: LabelPrediction) -> "Outcome":
        predicted = frozenset(prediction.labels or () if prediction.label is None else [prediction.label])
        return cls(example, frozenset(example.label_set), predicted, prediction.confidence, chance_right(prediction))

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


def chance_right(prediction: LabelPrediction) -> float:
    """The model's own probability that the whole answer is right."""
    if prediction.label is not None:
        return prediction.confidence
    return math.prod(max(score, 1 - score) for score in prediction.scores.values())
