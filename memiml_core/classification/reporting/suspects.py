"""Finds the examples whose labels look wrong."""

import math
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import category

from memiml_core.classification.reporting.outcomes import Outcome
from memiml_core.types.examples import Judged
from memiml_core.types.predictions import MAX_EVIDENCE_LENGTH, LabelPrediction
from memiml_core.types.reports import Case, Contradiction
from memiml_core.types.steps import Steps

_LISTED = 100


def doubt(example: Judged, prediction: LabelPrediction) -> float:
    scores = {label: min(max(score, 1e-9), 1 - 1e-7) for label, score in prediction.scores.items()}
    if prediction.label is not None:
        return math.log(scores[prediction.label] / scores[example.label_set[0]] / (len(scores) - 1))
    return max((-1 if label in example.label_set else 1) * math.log(p / (1 - p)) for label, p in scores.items())


def mislabelled(outcomes: Sequence[Outcome], doubts: Sequence[float]) -> list[Case]:
    ranked = sorted(zip(doubts, outcomes, strict=True), key=lambda pair: -pair[0])
    return [outcome.case() for doubt, outcome in ranked[:_LISTED] if doubt > 3]


def wording(example: Judged) -> str:
    """The text without its case, spacing and punctuation. Emoji and other symbols stay, as they can turn it round."""
    return "".join(c for c in example.text.casefold() if category(c)[0] in "LMNS") or example.text


def contradictions(examples: Sequence[Judged], wordings: Sequence[str]) -> Steps[list[Contradiction]]:
    twins = defaultdict(list)
    for example, text in zip(examples, wordings, strict=True):
        twins[text, example.aspect].append(example)
        yield None
    clashing = [group for group in twins.values() if len({example.label_set for example in group}) > 1]
    return [
        Contradiction(
            ids=[example.identity for example in group],
            text=group[0].text[:MAX_EVIDENCE_LENGTH],
            labels=sorted({label for example in group for label in example.label_set}),
        )
        for group in clashing[:_LISTED]
    ]
