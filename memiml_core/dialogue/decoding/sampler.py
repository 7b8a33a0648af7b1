"""Ranks the next token's choices for every reply in a batch at once."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.model.language_model import LanguageModel

CHOICES = 64
"""How many tokens are kept at each position, for the guard to fall back on."""
NOISE_PLACES = 2**20
_OUTSIDE_NUCLEUS = 1e4


class Sampling(NamedTuple):
    temperature: float = 0
    top_p: float = 1
    noise: int = 0
    """Where this position's noise starts in a fixed table: a random number below `NOISE_PLACES`."""


GREEDY = Sampling()


class Sampler:
    def __init__(self, model: LanguageModel) -> None:
        size = model.backbone.config.vocab_size
        self.texts = model.tokenizer.vocabulary(size)
        """What each token writes."""
        # A reply is one line with single spaces. Special tokens decode to nothing.
        malformed = re.compile(r"\A\Z|[\x00-\x1f]|  ").search
        self._unusable = torch.tensor([bool(malformed(text)) for text in self.texts], device=model.device)
        self._unusable[model.tokenizer.end_of_turn] = False
        draws = torch.empty(NOISE_PLACES + size).exponential_(generator=torch.Generator().manual_seed(0))
        self._noise = -draws.clamp(min=1e-30).log().to(model.device)

    def rank(self, scores: Tensor, samplings: Sequence[Sampling]) -> tuple[Tensor, Tensor]:
        """Each row's best tokens, [rows, CHOICES], and their scores. Those that no reply may hold score -inf.

        With a temperature, Gumbel noise makes the order a sample without replacement. The noise is looked up and not
        drawn, so that a seeded reply is the same in any batch.
        """
        preferences = scores = scores.masked_fill(self._unusable, -torch.inf)
        if any(sampling.temperature for sampling in samplings):
            temperatures, top_ps = scores.new_tensor([sampling[:2] for sampling in samplings]).split(1, dim=1)
            if any(sampling.temperature and sampling.top_p < 1 for sampling in samplings):
                shares, order = (scores / temperatures.clamp(min=1e-4)).softmax(1).sort(descending=True)
                is_outside = (shares.cumsum(1) - shares >= top_ps) & (top_ps < 1) & (temperatures > 0)
                preferences = scores.scatter_add(1, order, is_outside * -_OUTSIDE_NUCLEUS)
            starts = torch.tensor([sampling.noise for sampling in samplings], device=scores.device)
            preferences = preferences + temperatures * self._noise.unfold(0, scores.shape[1], 1)[starts]
        tokens = preferences.topk(min(CHOICES, scores.shape[1])).indices
        return tokens, scores.gather(1, tokens)
