"""Shares with 90% intervals: plain ones, and those that correct what cross-validation finds."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_TAIL = 0.05
_Z = NormalDist().inv_cdf(1 - _TAIL)
_NOISE_FADES = 500
_SHIFTS = np.linspace(-12, 12, 2401)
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
    """What the tested examples cannot settle. It widens the interval, and fades as they grow in number."""


def recalibrated(
    tested: Sequence[tuple[float, bool]], population: Sequence[float], prior: Prior, gain: float = 0
) -> Share:
    """The share of right answers in a `population` of which only the confidences are known.

    An answer is taken to be right with the log-odds of its confidence, plus one shift for the whole task. The `tested`
    answers give the shift's posterior. With few of them the model's own confidence counts for most, and with many, the
    tests alone. `gain` is added to the shift.
    """
    hits, misses = (_by_level([c for c, is_right in tested if is_right == wanted]) for wanted in (True, False))
    logits = _LEVELS + _SHIFTS[:, None]
    log_posterior = -np.logaddexp(0, -logits) @ hits - np.logaddexp(0, logits) @ misses
    # Student's t with 4 degrees of freedom: its heavy tails let the tests overrule a model that is badly wrong.
    log_posterior -= 2.5 * np.log1p((_SHIFTS / prior.spread) ** 2 / 4)
    posterior = np.exp(log_posterior - log_posterior.max())
    posterior /= posterior.sum()

    shares = _sigmoid(logits + gain) @ _by_level(population) / len(population)
    value = float(posterior @ shares)
    quantiles = np.interp([_TAIL, 1 - _TAIL], posterior.cumsum() - posterior / 2, shares)
    # The population is a sample too.
    sampling = float(np.std(population)) / math.sqrt(len(population))
    noise = prior.noise * value * (1 - value) / math.sqrt(1 + len(tested) / _NOISE_FADES)
    low, high = (math.hypot(quantile - value, _Z * sampling, _Z * noise) for quantile in quantiles)
    return Share(value, max(0.0, value - low), min(1.0, value + high))


def shifted(share: float, start: float, end: float) -> float:
    """A share, moved by the log-odds from `start` to `end`."""
    return float(_sigmoid(_logit(np.array([share, start, end])) @ [1, -1, 1]))


def moved(share: Share, start: float, end: float, widening: float) -> Share:
    """`shifted` with its interval, which becomes `widening` times as wide."""
    value, low, high = (shifted(each, start, end) for each in share)
    return Share(value, max(0, value - widening * (value - low)), min(1, value + widening * (high - value)))


def _by_level(confidences: Sequence[float]) -> NDArray[np.float64]:
    levels = np.abs(_logit(np.array(confidences))[:, None] - _LEVELS).argmin(1)
    return np.bincount(levels, minlength=len(_LEVELS)).astype(float)


def _logit(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    shares = shares.clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(shares / (1 - shares)))


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(1 / (1 + np.exp(-logits)))
