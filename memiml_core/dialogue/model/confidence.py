"""How likely it is that a reply could be sent as it is."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn

from memiml_core.dialogue.prompt.privacy import LETTERS

SIGNS = 17
"""`likelihood_signs`, `wording_signs`, two cosines and the critic's logit. Each is scaled to vary by about 1."""
_USUAL_AGREEMENT = 0.56


class Quoted(NamedTuple):
    text: str
    cosine: float
    """With the message that is being answered."""
    order: int


def likelihood_signs(log_probabilities: Sequence[float], plain: Sequence[float]) -> list[float]:
    """From the log-probabilities of a reply's tokens in its voice, and under θ alone."""
    total, length = sum(log_probabilities), len(log_probabilities)
    return [total / length, min(log_probabilities) / 2, total / 10, math.log(length) - 2, fmean(plain), sum(plain) / 10]


def wording_signs(reply: str, cue: str, quotes: Sequence[Quoted]) -> list[float]:
    """Whether the reply repeats itself or echoes the message, and how well the quote that it draws on most fits."""
    words, echoed = LETTERS.findall(reply.lower()) or [""], _words_in(cue)
    telling = [word for word in words if len(word) > 3 and word not in echoed]
    quotes = quotes or [Quoted("", 0, 0)]
    source = max(quotes, key=lambda quote: _share(telling, _words_in(quote.text)))
    drawn, nearest = _share(telling, _words_in(source.text)), max(quote.cosine for quote in quotes)
    # Where a later quote is about as near to the message, the source may be out of date.
    later = max((quote.cosine for quote in quotes if quote.order > source.order), default=-1)
    return [
        3 * (1 - len(set(words)) / len(words)),
        2 * _share(words, echoed),
        2 * max(_share(words, _words_in(quote.text)) for quote in quotes),
        3 * nearest,
        drawn,
        3 * drawn * source.cosine,
        3 * drawn * (source.cosine - nearest),
        2 * drawn / (1 + math.exp(-20 * (later - source.cosine + 0.1))),
    ]


def agreements(keys: Tensor) -> list[float]:
    """How far each of several replies to one message means the same as the others. A model that guesses varies."""
    if len(keys) < 2:
        return [0.0] * len(keys)
    signs: list[float] = (3 * (((keys @ keys.T).sum(1) - 1) / (len(keys) - 1) - _USUAL_AGREEMENT)).tolist()
    return signs


class Confidence(nn.Module):
    """A logistic regression on a reply's signs. Unfitted, it follows the mean log-probability."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(2 * torch.eye(SIGNS)[0])
        self.bias = nn.Parameter(torch.tensor(3.0))

    def forward(self, signs: Tensor) -> Tensor:
        """A logit for each reply."""
        return signs.to(self.weight) @ self.weight + self.bias


def _words_in(text: str) -> set[str]:
    return set(LETTERS.findall(text.lower()))


def _share(words: Sequence[str], known: set[str]) -> float:
    return sum(word in known for word in words) / max(1, len(words))
