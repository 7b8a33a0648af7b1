"""Turns what cross-validation finds into what to expect of new texts.

The constants are in log-odds, and were chosen on the validation splits of `benchmarks/reports.py`.
"""

import math
from collections.abc import Sequence

from memiml_core.classification.reporting.estimates import Prior, moved, recalibrated, shifted, wilson
from memiml_core.classification.reporting.figures import Counts, Headline
from memiml_core.classification.reporting.outcomes import Forecast

_SMALLEST_PILE = 30
_ONE_LABEL, _SEVERAL_LABELS = Prior(spread=0.5, noise=0.2), Prior(spread=1, noise=0.2)
_LEARNING_RATE = 0.2
"""What a task gains when its examples grow by a factor of e."""
_PILE_OPTIMISM = 0.15
"""A task is surer of the pile that it has learned from than of new texts."""
_TAG_TRIALS = 0.4
"""Examples are picked for having tags, so one tells this much of what a typical text would. Not in log-odds."""


def estimate(counts: Counts, kept_share: float, pile: Sequence[Forecast], multilabel: bool) -> Headline:
    """`kept_share` is how much of the task a fold learned from, and `pile` the whole task's forecasts for its pile."""
    outcomes = counts.outcomes
    if len(pile) >= _SMALLEST_PILE:
        population, gain = pile, -_PILE_OPTIMISM
    else:
        typical = [outcome for outcome in outcomes if not outcome.example.picked_for_review] or outcomes
        population, gain = [outcome.forecast for outcome in typical], -_LEARNING_RATE * math.log(max(kept_share, 0.25))
    accuracy = recalibrated(
        [(outcome.forecast.right, outcome.is_right) for outcome in outcomes],
        [forecast.right for forecast in population],
        _SEVERAL_LABELS if multilabel else _ONE_LABEL,
        gain,
    )
    recall, trials = counts.mean_recall
    start, end = ((len(outcomes) * share + 1) / (len(outcomes) + 2) for share in (counts.accuracy, recall))
    balanced = moved(accuracy, start, end, widening=math.sqrt(max(1, len(outcomes) / trials)))
    overlap, trials = counts.tag_overlap
    overlap = shifted(overlap, _overlap_of([outcome.forecast for outcome in outcomes]), _overlap_of(population))
    return Headline(accuracy, balanced, wilson(overlap, _TAG_TRIALS * trials))


def _overlap_of(forecasts: Sequence[Forecast]) -> float:
    """`Headline.overlap` as the model expects it, drawn a little towards a half."""
    return (sum(forecast.found for forecast in forecasts) + 1) / (sum(forecast.tags for forecast in forecasts) + 2)
