"""A task's own measure of distance between keys."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.support import class_means

_STRONGEST = 1.0
"""However large the support, its spread counts at most this much against the Euclidean metric's 1."""
_MULTILABEL_PRIOR = 16


class TaskMetric(NamedTuple):
    """Centres keys on the task, and shrinks the directions along which texts of one label differ.

    Those directions (wording, length, product) say little about the label. Euclidean distance between the
    resulting unit points is a regularised Mahalanobis distance between keys.
    """

    centre: Tensor
    """[d]"""
    axes: Tensor
    """Orthogonal rows, each scaled by the root of the share that it loses, [rank, d]"""

    @classmethod
    def fit(cls, keys: Tensor, targets: Tensor, prior: float | None, multilabel: bool) -> "TaskMetric":
        if prior is None:
            return cls(torch.zeros_like(keys[0]), keys[:0])
        if multilabel:
            return cls(keys.sum(0) / (len(keys) + _MULTILABEL_PRIOR), keys[:0])
        means = class_means(keys, targets)
        residuals = keys - targets @ means
        if len(keys) < keys.shape[1]:
            variances, mixtures = torch.linalg.eigh(residuals @ residuals.T)
            axes = normalize(mixtures.T @ residuals)
        else:
            variances, columns = torch.linalg.eigh(residuals.T @ residuals)
            axes = columns.T
        # The floor keeps a few near-duplicates from passing for the whole of a task's spread.
        total = variances.sum().clamp(min=0.1 * len(keys))
        strength = min(_STRONGEST, len(keys) / prior) * keys.shape[1] / total
        lost = 1 - (1 + strength * variances.clamp(min=0)).rsqrt()
        return cls(means.mean(0), (axes * lost.sqrt()[:, None])[variances > 1e-5])

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "TaskMetric":
        return cls(weights["centre"], weights["axes"])

    def __call__(self, keys: Tensor) -> Tensor:
        centred = keys - self.centre
        return normalize(centred - centred @ self.axes.T @ self.axes, eps=1e-3)
