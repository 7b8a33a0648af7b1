"""Judges a finished reply from the states that the language model passed through in writing it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

_SCALE = 0.5


def summary_of(states: Tensor) -> Tensor:
    """From the state before each of a reply's tokens and before its end, [tokens, width], to [2 * width]."""
    return torch.cat([states.mean(0), states[-1]])


class Critic(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(2 * width)), nn.Parameter(torch.tensor(0.0))

    def forward(self, summaries: Tensor) -> Tensor:
        """A logit for each reply: how good it is."""
        return _SCALE * layer_norm(summaries, self.weight.shape) @ self.weight + self.bias
