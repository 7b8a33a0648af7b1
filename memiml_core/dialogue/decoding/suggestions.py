"""Chooses suggestions that differ in meaning."""

import torch
from torch import Tensor

_REDUNDANCY = 1.5
"""What a cosine of 1 with an earlier suggestion takes from a reply's confidence."""


def pool_size(wanted: int) -> int:
    """How many replies to write, to choose so many from."""
    return 1 if wanted == 1 else wanted + 4


def diverse(confidences: Tensor, keys: Tensor, count: int) -> list[int]:
    """The surest reply, then each time the one that is surest and least like those before it."""
    chosen, cosines = [int(confidences.argmax())], (keys @ keys.T).clamp(min=0)
    while len(chosen) < min(count, len(keys)):
        worth = confidences - _REDUNDANCY * cosines[chosen].amax(0) ** 3
        worth[chosen] = -torch.inf
        chosen.append(int(worth.argmax()))
    return chosen
