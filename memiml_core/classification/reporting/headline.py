"""Turns what cross-validation finds into what to expect of new texts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from memiml_core.classification.reporting.estimates import Prior, Trial, moved, recalibrated
from memiml_core.classification.reporting.figures import Counts, Headline
from memiml_core.classification.reporting.outcomes import Forecast

_SMALLEST_PILE = 30


class Calibration(NamedTuple):
    """Fitted on the validation splits of `benchmarks/reports.py`."""

    prior: Prior
    learning_rate: float
    """The log-odds that a task gains when its examples grow by a factor of e."""


_ACCURACY = Calibration(Prior(centre=0, spread=0.5, noise=0.15), learning_rate=0.5)
_TAGS = Calibration(Prior(centre=0, spread=1, noise=0.15), learning_rate=0.5)


def estimate(counts: Counts, kept_share: float, pile: Sequence[Forecast], multilabel: bool) -> Headline:
    """`kept_share` is how much of the task a fold learned from, and `pile` the whole task's forecasts for its pile."""
    outcomes, (prior, learning_rate) = counts.outcomes, _TAGS if multilabel else _ACCURACY
    typical = [outcome for outcome in outcomes if not outcome.example.picked_for_review] or outcomes
    has_pile = len(pile) >= _SMALLEST_PILE
    forecasts = pile if has_pile else [outcome.forecast for outcome in typical]
    gain = 0 if has_pile else -learning_rate * math.log(max(kept_share, 0.25))
    accuracy = recalibrated(
        [Trial(outcome.forecast.right, outcome.is_right) for outcome in outcomes],
        [Trial(forecast.right) for forecast in forecasts],
        prior,
        gain,
    )
    recall, trials = counts.mean_recall
    start, end = ((len(outcomes) * share + 1) / (len(outcomes) + 2) for share in (counts.accuracy, recall))
    balanced = moved(accuracy, start, end, widening=math.sqrt(max(1, len(outcomes) / trials)))
    if not multilabel:
        return Headline(accuracy, balanced, accuracy)
    if has_pile:
        population = [Trial(forecast.overlap, weight=forecast.tags) for forecast in pile]
    else:
        population = [outcome.tag_trial for outcome in typical]
    return Headline(accuracy, balanced, recalibrated([o.tag_trial for o in outcomes], population, prior, gain))
