"""Whether a text is of the kind that a task was taught: the basis of `abstain`.

It compares plain embeddings. The task's metric removes what all of its texts share, which is the very
thing that a stray text lacks.
"""

import torch
from torch import Tensor

_NEAREST = 3
_PROBES = 512
_FALSE_ALARMS = 0.05
_HIGHEST_FLOOR = 0.55
"""Examples written from a template lie far nearer to each other than real texts will."""


def familiarity(embeddings: Tensor, taught: Tensor) -> Tensor:
    """The mean cosine with the nearest taught texts, rising to 1 for one of those texts itself."""
    nearest = (embeddings @ taught.T).topk(min(_NEAREST, len(taught))).values
    return torch.maximum(nearest.mean(1), 2 * nearest[:, 0] - 1).clamp(max=1)


def familiarity_floor(taught: Tensor) -> Tensor:
    """The familiarity that nearly all of a task's examples have among the others, less a margin if they are few."""
    if len(taught) == 1:
        return taught.new_zeros(())
    cosines = (taught[:_PROBES] @ taught.T).fill_diagonal_(-1)
    own = cosines.topk(min(_NEAREST, len(taught) - 1)).values.mean(1)
    floor: Tensor = own.quantile(_FALSE_ALARMS).clamp(max=_HIGHEST_FLOOR) - 0.25 / len(taught) ** 0.5
    return floor
