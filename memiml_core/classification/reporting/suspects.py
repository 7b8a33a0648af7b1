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
_ONE_LABEL, _ONE_TAG = 2.0, 4.5
"""The log-odds against a label at which it is likelier wrong than right, if a few in a hundred are wrong. A text has
many tags, each a chance of a false alarm. Chosen on the validation splits of `benchmarks/reports.py`."""


def doubt(example: Judged, prediction: LabelPrediction) -> float:
    """Above 0 if the example looks mislabelled, by a prediction that was made without it."""
    scores = {label: min(max(score, 1e-9), 1 - 1e-7) for label, score in prediction.scores.items()}
    if prediction.label is not None:
        # A slip could have gone to any of the other labels.
        return math.log(scores[prediction.label] / scores[example.label_set[0]] / (len(scores) - 1)) - _ONE_LABEL
    against = ((1 - p) / p if label in example.label_set else p / (1 - p) for label, p in scores.items())
    return math.log(max(against)) - _ONE_TAG


def mislabelled(outcomes: Sequence[Outcome], doubts: Sequence[float]) -> list[Case]:
    ranked = sorted(zip(doubts, outcomes, strict=True), key=lambda pair: -pair[0])
    return [outcome.case() for doubt, outcome in ranked[:_LISTED] if doubt > 0]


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
