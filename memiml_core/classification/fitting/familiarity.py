"""Whether a text is of the kind that a task was taught: the basis of `abstain`.

It compares plain embeddings, not points under the task's metric. That metric subtracts what the task's texts
have in common, which is just what an out-of-scope text lacks.
"""

import torch
from torch import Tensor

_NEAREST = 3
_MAX_SAMPLED_TEXTS = 512
_FALSE_ABSTAIN_RATE = 0.05
_HIGHEST_FLOOR = 0.55
"""Examples written from a template are far more alike than real queries, so they would set the floor too high."""


def familiarity(embeddings: Tensor, taught: Tensor) -> Tensor:
    """The mean cosine with the nearest taught texts, rising to 1 for one of those texts itself."""
    nearest = (embeddings @ taught.T).topk(min(_NEAREST, len(taught))).values
    return torch.maximum(nearest.mean(1), 2 * nearest[:, 0] - 1).clamp(max=1)


def familiarity_floor(taught: Tensor) -> Tensor:
    """The familiarity below which a task abstains.

    Each example is compared with the others. The floor is a low quantile of the results, less a margin that
    shrinks as the task grows.
    """
    if len(taught) == 1:
        return taught.new_zeros(())
    cosines = (taught[:_MAX_SAMPLED_TEXTS] @ taught.T).fill_diagonal_(-1)
    leave_one_out = cosines.topk(min(_NEAREST, len(taught) - 1)).values.mean(1)
    floor: Tensor = leave_one_out.quantile(_FALSE_ABSTAIN_RATE).clamp(max=_HIGHEST_FLOOR) - 0.25 / len(taught) ** 0.5
    return floor
