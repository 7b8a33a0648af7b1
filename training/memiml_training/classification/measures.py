"""Measures of a classifier's answers."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

_BINS = 10


def recalls(truths: Sequence[str], answers: Sequence[str | None]) -> dict[str, float]:
    return {
        label: fmean(answer == label for truth, answer in zip(truths, answers, strict=True) if truth == label)
        for label in sorted(set(truths))
    }


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """ECE: the mean gap between confidence and accuracy, over ten bins of equal width."""
    bins = np.minimum(np.array(confidences) * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, np.subtract(confidences, right))).sum() / len(right))


def auroc(higher: Sequence[float], lower: Sequence[float]) -> float:
    """How often one of `higher` exceeds one of `lower`, ties counting half."""
    return float((np.sign(np.subtract.outer(higher, lower)).mean() + 1) / 2)
