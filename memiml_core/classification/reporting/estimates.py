"""Shares with 90% intervals: plain ones, and those that correct what cross-validation finds."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_TAIL = 0.05
_Z = NormalDist().inv_cdf(1 - _TAIL)
_SHIFTS = np.linspace(-12, 12, 481)
_LEVELS = np.linspace(-4, 4, 33)
"""Confidences are counted at these log-odds, so that the work does not grow with the examples."""


class Share(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high


def wilson(share: float, trials: float) -> Share:
    """Wilson's score interval, which holds for few trials and for shares near 0 or 1."""
    pull = _Z**2 / trials
    half = _Z * math.sqrt(share * (1 - share) / trials + pull / (4 * trials))
    low, high = ((share + pull / 2 + side) / (1 + pull) for side in (-half, half))
    return Share(share, max(0.0, min(low, share)), min(1.0, max(high, share)))


class Prior(NamedTuple):
    """In log-odds."""

    spread: float
    """How far a task's confidences tend to be from the truth."""
    noise: float
    """What the tested examples cannot settle, however many: it widens the interval and leaves the estimate."""


def recalibrated(
    confidences: Sequence[float], right: Sequence[float], population: Sequence[float], prior: Prior, gain: float = 0
) -> Share:
    """The share of right answers among texts with the confidences in `population`.

    An answer is taken to be right with the log-odds of its confidence, plus one shift for the whole task. Tested
    answers (`confidences`, and whether each was `right`) give the shift's posterior. With few of them the model's own
    confidence counts for most, and with many, the tests alone. `gain` is added to the shift.
    """
    logits = _LEVELS + _SHIFTS[:, None]
    hits, misses = _counted(confidences, right), _counted(confidences, [1 - each for each in right])
    log_posterior = -np.logaddexp(0, -logits) @ hits - np.logaddexp(0, logits) @ misses
    # Student's t with 4 degrees of freedom: its heavy tails let the tests overrule a model that is badly wrong.
    log_posterior -= 2.5 * np.log1p((_SHIFTS / prior.spread) ** 2 / 4)
    weights = np.exp(log_posterior - log_posterior.max())
    weights /= weights.sum()
    shares = _sigmoid(logits + gain) @ _counted(population, [1 / len(population)] * len(population))
    value = float(weights @ shares)
    quantiles = np.interp([_TAIL, 1 - _TAIL], weights.cumsum() - weights / 2, shares)
    # The population is a sample too.
    sampling = float(np.std(population)) / math.sqrt(len(population))
    extra = _Z * math.hypot(sampling, prior.noise * value * (1 - value))
    low, high = (math.hypot(quantile - value, extra) for quantile in quantiles)
    return Share(value, max(0.0, value - low), min(1.0, value + high))


def moved(share: Share, start: float, end: float, widening: float) -> Share:
    """A share, moved by the log-odds from `start` to `end`, with an interval that is `widening` times as wide."""
    centre, low, high = _logit(np.array(share))
    shift = _logit(np.array(end)) - _logit(np.array(start))
    logits = centre + shift + widening * np.array([0, low - centre, high - centre])
    return Share(*_sigmoid(logits).tolist())


def _counted(confidences: Sequence[float], weights: Sequence[float]) -> NDArray[np.float64]:
    levels = np.abs(_logit(np.array(confidences))[:, None] - _LEVELS).argmin(1)
    return np.bincount(levels, weights, len(_LEVELS)).astype(float)


def _logit(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    shares = shares.clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(shares / (1 - shares)))


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(1 / (1 + np.exp(-logits)))
