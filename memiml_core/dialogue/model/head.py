"""The weights that the inner loop adapts to a user: a low-rank change to some of the output layer's rows."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad, softplus

from memiml_core.method.inner_loop import descend
from memiml_core.types.config import InnerLoopConfig
from memiml_core.types.steps import Steps


class TokenCounts(NamedTuple):
    """What a support says of each token whose row adapts, each [U]."""

    used: Tensor
    """How often the voice wrote it."""
    expected: Tensor
    """How often θ expected it."""
    spread: Tensor
    """In how many of the support's parts the voice wrote it."""


class AdaptiveHead(nn.Module):
    """Meta-learns the projection that the rows act on, and each row's step size.

    The backbone is the same for every user, so a task costs one forward pass over its support, and
    users share batches.
    """

    def __init__(self, width: int, rank: int, config: InnerLoopConfig) -> None:
        super().__init__()
        self.config = config
        self.projection = nn.Linear(width, rank)
        self.step_sizes = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))

    def features(self, hidden: Tensor) -> Tensor:
        """What the rows multiply, [T, 1 + rank]. The first is 1, so a row starts with its token's bias."""
        return pad(normalize(self.projection(hidden)), (1, 0), value=1.0)

    def adapt(self, loss: Callable[[Tensor], Tensor], counts: TokenCounts, second_order: bool) -> Steps[Tensor]:
        """Eq. 2. Returns θ′ − θ, [U, 1 + rank], of which `loss` gives the support's summed cross-entropy."""
        used, expected, spread = counts
        evidence = torch.stack([used, expected, spread, expected / used.sum()], dim=1)
        evidence = evidence.where(evidence > 0, 0.1).log() / 3
        # A row's curvature grows with its token's frequency; dividing by that keeps any support size stable.
        curvature = used.clamp(min=1) + expected
        bias_rate, context_rate = (softplus(self.step_sizes(evidence)) / curvature[:, None]).split(1, 1)
        rate = self.config.rate * torch.cat([bias_rate, context_rate.expand(-1, self.projection.out_features)], dim=1)
        return (yield from descend(loss, torch.zeros_like(rate), rate, self.config.steps, second_order))
