"""How likely it is that a reply could be sent as it is."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from memiml_core.dialogue.prompt.privacy import LETTERS

_SIGNS = 10


def signs_of(
    log_probabilities: Sequence[float], reply: str, cue: str, quoted: Sequence[str], nearest: float, fit: float
) -> list[float]:
    """What is known of a reply: its tokens' log-probabilities, its words' sources, and two cosines.

    `nearest` is between the cue and the nearest quote, and `fit` between the cue and the reply.
    """
    words = LETTERS.findall(reply.lower()) or [""]

    def share_in(text: str) -> float:
        known = set(LETTERS.findall(text.lower()))
        return sum(word in known for word in words) / len(words)

    return [
        sum(log_probabilities) / len(log_probabilities),
        min(log_probabilities) / 2,
        sum(log_probabilities) / 10,
        math.log(len(log_probabilities)) - 2,
        3 * (1 - len(set(words)) / len(words)),
        2 * share_in(cue),
        2 * max(map(share_in, quoted), default=0),
        3 * nearest,
        3 * fit,
    ]


class Confidence(nn.Module):
    """A logistic regression on `signs_of` and the critic's logit. Unfitted, it follows the mean log-probability."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(2 * torch.eye(_SIGNS)[0])
        self.bias = nn.Parameter(torch.tensor(3.0))

    def forward(self, signs: Tensor) -> Tensor:
        """A logit for each reply."""
        return signs.to(self.weight) @ self.weight + self.bias
