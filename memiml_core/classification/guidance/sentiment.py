"""One direction among the keys that many tasks share: from negative to positive.

A cosine cannot find a label that lies between two others, as "neutral" does, so distances are taken along it too.
"""

import torch
from torch import Tensor, nn

_HALF_STRENGTH = 0.15
"""The variance of a task's centroids along the axis at which it gets half of its weight."""
_MOST_LEVELS = 14
"""One axis cannot tell many labels apart, however they differ along it. With this many it gets half its weight."""


class SentimentAxis(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.zeros(size))
        self.neutral = nn.Parameter(torch.zeros(()))

    @torch.no_grad()
    def place_between(self, negative: Tensor, positive: Tensor, scales: Tensor) -> None:
        """Puts the mean of some negative texts' keys at -1, and that of some positive ones' at 1."""
        direction = (positive.mean(0) - negative.mean(0)) / scales
        low, high = (nn.functional.normalize(keys * scales).mean(0) @ direction for keys in (negative, positive))
        half = ((high - low) / 2).clamp(min=1e-3)
        self.direction.copy_(direction / half)
        self.neutral.copy_((high + low) / 2 / half)

    def forward(self, scaled_keys: Tensor) -> Tensor:
        """Coordinates, [..., 1]"""
        return scaled_keys @ self.direction[:, None] - self.neutral

    def squared_gaps(self, scaled_keys: Tensor, coordinates: Tensor) -> Tensor:
        """From each key to each label's coordinate, which all keys share or each has for itself, [n, labels]."""
        return (self.forward(scaled_keys)[:, None] - coordinates).square().sum(2)


def strength_of(coordinates: Tensor) -> Tensor:
    """How far labels with these coordinates differ in sentiment, from 0 to 1."""
    squared = coordinates.detach().var(correction=0).square()
    return squared / (squared + _HALF_STRENGTH**2) / (1 + (len(coordinates) / _MOST_LEVELS) ** 4)
