"""Memory imitation at each token: the classifier's method, with the vocabulary as the set of labels.

A slot is a position in one of the voice's lines. Its key is the backbone's state there, projected, and its value is
the token that came next. Shapes: B voices, T positions to predict for them all, S slots, N neighbours, U tokens that
a voice adapts. Smaller voices are padded to the largest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize, pad

from memiml_core.backbones.ragged import Ragged
from memiml_core.method.imitation import OutputLayer, ValuePredictor
from memiml_core.types.config import VoiceConfig

HISTORY = 4
"""How many of the tokens before a position are compared with those before a slot."""
_TINY = 1e-30


class TokenSlots(NamedTuple):
    """One voice's, or with B before each shape, several voices'."""

    keys: Tensor
    """[S, key size]"""
    values: Tensor
    """Indices into the task's tokens, [S]"""
    histories: Tensor
    """[S, HISTORY]"""
    log_probabilities: Tensor
    """What θ gave each value, [S]. A slot that surprised it holds something personal."""
    exchanges: Tensor
    """The exchange that each came from, [S]"""


class Positions(NamedTuple):
    """Where the next token is wanted."""

    hidden: Tensor
    """[T, width]"""
    histories: Tensor
    """[T, HISTORY]"""
    entropies: Tensor
    """Of θ's next token, [T]"""
    cosines: Tensor
    """Between the message being answered and each exchange that has slots, oldest first, [T, exchanges]"""
    voices: Ragged
    """Which positions are whose."""


def history_of(reply: Sequence[int]) -> list[int]:
    """A reply's last tokens, the latest first. Before its start stands -1."""
    return [*reversed(reply[-HISTORY:]), *[-1] * HISTORY][:HISTORY]


class TokenPredictor(ValuePredictor):
    """ω. Its labels are the tokens among a position's neighbours, and its output rows their mean hidden vectors."""

    def __init__(self, config: VoiceConfig) -> None:
        super().__init__(config.token_memory.key_size, config.imitation)
        self.log_scale = nn.Parameter(torch.tensor(1.0))

    def predict(self, queries: Tensor, keys: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """V̂ (Eq. 3, 4), [T, N], from one-hot `labels` [T, N, N]. Before local adaptation it is near the plain vote."""
        weighted = labels * weights[..., None]
        votes = weighted.sum(1)
        means = weighted.mT @ self.hidden(keys) / votes[..., None].clamp(min=1e-6)
        scale = self.log_scale.exp()
        output = OutputLayer(scale * means, votes.clamp(min=_TINY).log() - scale * means.square().sum(2) / 2)
        return self.adapt_locally(queries, keys, labels, weights, output, lambda logits: logits.softmax(-1))


class TokenReader(nn.Module):
    """θ's part: the projection to keys, each neighbour's weight, and the gate that sets β."""

    def __init__(self, width: int, config: VoiceConfig) -> None:
        super().__init__()
        self.config = config.token_memory
        self.projection = nn.Linear(width, self.config.key_size)
        self.log_sharpness = nn.Parameter(torch.tensor(2.5))
        self.relevance = nn.Sequential(nn.Linear(7 + HISTORY, 32), nn.Tanh(), nn.Linear(32, 1))
        self.gate = nn.Sequential(nn.Linear(14 + HISTORY, 48), nn.Tanh(), nn.Linear(48, 1))

    def keys(self, hidden: Tensor) -> Tensor:
        return normalize(self.projection(hidden))

    def forward(
        self, omega: TokenPredictor, slots: TokenSlots, sizes: Ragged, at: Positions, base: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Eq. 5 on θ′'s log-probabilities `base`, [T, U]. Returns the new ones, and log β, [T, 1]."""
        queries, voices = self.keys(at.hidden), at.voices.groups[:, None]
        rows, is_padding = self._nearest(queries, slots.keys, sizes, at.voices)
        keys, values, histories, log_probabilities, exchanges = (column[voices, rows] for column in slots)
        similarity = (keys * queries[:, None]).sum(2)
        cosines = at.cosines.gather(1, exchanges)
        # Where a later exchange is about as near to the message, the slot's may be out of date.
        later = pad(at.cosines[:, 1:], (0, 1), value=-1).flip(1).cummax(1).values.flip(1)
        expected = base.gather(1, values).clamp(min=-20)
        evidence = [
            3 * similarity,
            5 * (similarity - similarity.amax(1, keepdim=True)),
            3 * cosines,
            5 * (cosines - at.cosines.amax(1, keepdim=True)),
            3 * later.gather(1, exchanges).clamp(min=0),
            expected / 5,
            log_probabilities.clamp(min=-20) / 5,
        ]
        matches = (histories == at.histories[:, None]).cumprod(2)
        features = torch.cat([torch.stack(evidence, dim=2), matches], dim=2)
        relevance = self.log_sharpness.exp() * similarity + 3 * self.relevance(features)[..., 0]
        weights = relevance.masked_fill(is_padding, -torch.inf).softmax(1)

        # The first neighbour that holds a token stands for it as a label.
        same = values[:, :, None] == values[:, None]
        labels = (same & ~same.tril(-1).any(2)[:, None]).float()
        if self.config.reader == "vote":
            predicted = (labels * weights[..., None]).sum(1)
        else:
            predicted = omega.predict(queries, keys, labels, weights)

        summary = [
            3 * similarity.amax(1),
            3 * predicted.amax(1),
            -(predicted * predicted.clamp(min=_TINY).log()).sum(1),
            at.entropies / 3,
            base.amax(1).clamp(min=-20) / 2,
            (predicted * expected.exp()).sum(1).clamp(min=1e-9).log() / 4,
            sizes.sizes[at.voices.groups].log() / 3 - 2,
        ]
        trust = 2 * self.gate(torch.cat([torch.stack(summary, 1), (features * weights[..., None]).sum(1)], 1)) - 2
        mixed = (base.exp() * (-trust).sigmoid()).scatter_add(1, values, trust.sigmoid() * predicted)
        return mixed.clamp(min=_TINY).log(), logsigmoid(-trust)

    @torch.no_grad()
    def _nearest(self, queries: Tensor, keys: Tensor, sizes: Ragged, voices: Ragged) -> tuple[Tensor, Tensor]:
        """Each position's nearest slots, [T, N], and which only repeat the first, where a voice has too few."""
        cosines = voices.packed(voices.padded(queries) @ keys.mT).double()
        cosines += 1e-12 * torch.arange(keys.shape[1], device=keys.device)  # Of equal keys, the later is nearer.
        cosines.masked_fill_(sizes.is_padding[voices.groups], -torch.inf)
        nearest, rows = cosines.topk(min(self.config.neighbours, keys.shape[1]))
        return rows.where(nearest.isfinite(), rows[:, :1]), nearest.isinf()
