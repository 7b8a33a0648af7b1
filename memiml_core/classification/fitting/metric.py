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
        strength = min(_MAX_WHITENING, (len(keys) / prior) ** 1.5)
        return cls(scales, means.mean(0), shrinking_axes(keys - targets @ means, strength, 0.1 * len(keys), len(keys)))

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "TaskMetric":
        return cls._make(weights[name] for name in cls._fields)

    def __call__(self, keys: Tensor) -> Tensor:
        return self.place(self.scaled(keys))

    def scaled(self, keys: Tensor) -> Tensor:
        return normalize(keys * self.scales)

    def place(self, scaled_keys: Tensor) -> Tensor:
        """The points of keys that are already scaled, or of their means."""
        centred = scaled_keys - self.centre
        return normalize(centred - centred @ self.axes.T @ self.axes, eps=1e-3)


def shrinking_axes(residuals: Tensor, strength: Tensor | float, least_variance: float, most: int) -> Tensor:
    """At most `most` axes for a `TaskMetric`, from texts' differences from their class means.

    Without `least_variance`, the tiny variance of a few near-duplicates would be scaled up to full strength.
    """
    # Eigenvectors have unstable gradients, and in single precision LAPACK can return NaN for repeated zeros.
    rows = residuals.detach().double()
    rows = rows[rows.norm(dim=1) > 1e-6]
    if len(rows) < rows.shape[1]:
        variances, mixtures = torch.linalg.eigh(rows @ rows.T)
        axes = normalize(mixtures.T @ rows)
    else:
        variances, columns = torch.linalg.eigh(rows.T @ rows)
        axes = columns.T
    factors = 1 + strength * rows.shape[1] / variances.sum().clamp(min=least_variance) * variances.clamp(min=0)
    if len(axes) > most:
        # The axes that are left out count as shrunk alike, so the others shrink only by how much they exceed them.
        axes, variances, factors = axes[-most:], variances[-most:], factors[-most:] / factors[:-most].mean()
    is_real = variances > 1e-5
    lengths: Tensor = (1 - factors[is_real].rsqrt()).clamp(min=1e-12).sqrt()
    return (lengths[:, None] * axes[is_real]).to(residuals).contiguous()
