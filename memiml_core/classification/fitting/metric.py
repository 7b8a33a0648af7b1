"""A task's own measure of distance between keys."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.support import class_means

_MAX_WHITENING = 1.0
"""The most weight that the within-class covariance gets, where the identity matrix has weight 1."""
_MULTILABEL_PRIOR = 16


class TaskMetric(NamedTuple):
    """Centres keys on the task, and shrinks the directions along which texts of one label differ.

    Those directions (wording, length, product) say little about the label. Euclidean distance between the
    resulting unit points is a regularised Mahalanobis distance between keys.
    """

    scales: Tensor
    """Applied to keys first, [d]"""
    centre: Tensor
    """[d]"""
    axes: Tensor
    """The directions to shrink, [rank, d]. A row's squared length is the fraction removed along it."""

    @classmethod
    def fit(cls, keys: Tensor, targets: Tensor, scales: Tensor, prior: float | None, multilabel: bool) -> "TaskMetric":
        keys = normalize(keys * scales)
        if prior is None:
            return cls(scales, torch.zeros_like(keys[0]), keys[:0])
        if multilabel:
            return cls(scales, keys.sum(0) / (len(keys) + _MULTILABEL_PRIOR), keys[:0])
        means = class_means(keys, targets)
        # Eigenvectors have unstable gradients, and in single precision LAPACK can return NaN for repeated zeros.
        residuals = (keys - targets @ means).detach().double()
        residuals = residuals[residuals.norm(dim=1) > 1e-6]
        if len(residuals) < keys.shape[1]:
            variances, mixtures = torch.linalg.eigh(residuals @ residuals.T)
            axes = normalize(mixtures.T @ residuals)
        else:
            variances, columns = torch.linalg.eigh(residuals.T @ residuals)
            axes = columns.T
        # Without the floor, the tiny variance of a few near-duplicates would be scaled up to full strength.
        total = variances.sum().clamp(min=0.1 * len(keys))
        strength = min(_MAX_WHITENING, (len(keys) / prior) ** 1.5) * keys.shape[1] / total
        shrinkage = 1 - (1 + strength * variances.clamp(min=0)).rsqrt()
        return cls(scales, means.mean(0), (axes * shrinkage.sqrt()[:, None])[variances > 1e-5].to(keys))

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "TaskMetric":
        return cls._make(weights[name] for name in cls._fields)

    def __call__(self, keys: Tensor) -> Tensor:
        centred = normalize(keys * self.scales) - self.centre
        return normalize(centred - centred @ self.axes.T @ self.axes, eps=1e-3)
