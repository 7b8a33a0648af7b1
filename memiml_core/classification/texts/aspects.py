"""The key of a text as it bears on one aspect."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

_RANK = 16
_SHARPNESS = 20.0
_ASPECT_SHARE = 0.15
"""Some of the aspect's own key is added, so that one clause can be taught with a different label for each aspect."""


def focused_key(clauses: Tensor, aspect: Tensor, relevance: Tensor) -> Tensor:
    """The mean of the clauses' keys [..., n, d], weighted by the softmax of their `relevance` [..., n]."""
    mean = normalize((relevance.softmax(-1)[..., None] * clauses).sum(-2), dim=-1)
    return normalize(mean + _ASPECT_SHARE * aspect, dim=-1)


def plain_relevance(clauses: Tensor, aspect: Tensor, width: int) -> Tensor:
    """Scaled cosines between the embeddings, which are a key's first `width` numbers."""
    embeddings = normalize(clauses[..., :width], dim=-1)
    return _SHARPNESS * (embeddings @ normalize(aspect[..., :width], dim=-1)[..., None])[..., 0]


class AspectRelevance(nn.Module):
    """Learns what cosines miss: that "waiter" bears on "service", and that a clause with no opinion says little."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self._width = width
        self.down = nn.Parameter(torch.randn(width, _RANK) / math.sqrt(width))
        self.up = nn.Parameter(torch.zeros(_RANK, size))
        self.salience = nn.Parameter(torch.zeros(size))
        self.polarity_down = nn.Parameter(self.down.detach().clone())
        self.polarity_up = nn.Parameter(torch.zeros(_RANK, size))

    def forward(self, clauses: Tensor, aspect: Tensor) -> Tensor:
        sought = _SHARPNESS * normalize(aspect[..., : self._width], dim=-1) @ self.down @ self.up + 5 * self.salience
        return plain_relevance(clauses, aspect, self._width) + (clauses @ sought[..., None])[..., 0]

    def polarity(self, clauses: Tensor, aspect: Tensor) -> Tensor:
        """How much more positive each clause is about this aspect than it sounds alone, [..., n].

        "Cheap" praises a price, and blames a build.
        """
        sought = _SHARPNESS * normalize(aspect[..., : self._width], dim=-1) @ self.polarity_down @ self.polarity_up
        return (clauses @ sought[..., None])[..., 0].tanh()
