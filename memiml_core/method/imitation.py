"""The imitation module (Section 4.2): the value predictor ω and its local adaptation."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from memiml_core.method.memory import Neighbours
from memiml_core.types.config import ImitationConfig


class OutputLayer(NamedTuple):
    """ω's second layer. Dialogue shares one; a classification task has its own, a row for each label."""

    weight: Tensor
    bias: Tensor


class ValuePredictor(nn.Module):
    """g_ω: two fully connected layers from a unit key to a value."""

    def __init__(self, key_size: int, config: ImitationConfig) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.randn(config.hidden, key_size))
        self.bias = nn.Parameter(torch.zeros(config.hidden))
        # Keeps the hidden vector's norm under 1, so that one step size is stable at any width.
        self.gain: float = config.hidden**-0.5

    def hidden(self, keys: Tensor) -> Tensor:
        return self.gain * linear(keys, self.weight, self.bias).tanh()

    def forward(self, keys: Tensor, output: OutputLayer) -> Tensor:
        return linear(self.hidden(keys), *output)

    def neighbour_weights(self, reading: Neighbours) -> Tensor:
        """Each slot's share of L^loc, [queries, N]. The paper gives each 1/N."""
        return (-reading.squared_distances / self.config.bandwidth).softmax(1)

    def adapt_locally(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        weights: Tensor,
        output: OutputLayer,
        link: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """V̂ (Eq. 4): ω's output for each query after gradient descent on its own neighbours (Eq. 3).

        Shapes: `queries` [Q, d], `keys` [Q, N, d], `values` [Q, N, v], `weights` [Q, N]. `output` is shared,
        or has a layer for each query. `link` picks
        L^rec, whose gradient is `link(output) - value`: softmax for cross-entropy, sigmoid for its binary
        form, the identity for half the squared error.

        No query needs a copy of ω. The first layer's change lies in the span of the neighbours' keys and
        the second's in the span of the hidden vectors met so far, so only their coefficients are kept.
        """
        rate, decay = self.config.rate, 1 - 2 * self.config.rate * self.config.gamma
        inputs = torch.cat([keys, queries[:, None]], dim=1)
        start = linear(inputs, self.weight, self.bias)
        gram = inputs @ keys.transpose(-2, -1) + 1  # The 1 is the bias, which adapts too.
        first = torch.zeros_like(start[:, :-1])
        met, second = first[:, :0], values[:, :0]

        def predict(rows: slice) -> tuple[Tensor, Tensor]:
            hidden = self.gain * torch.baddbmm(start[:, rows], gram[:, rows], first).tanh()
            return hidden, link(
                hidden @ output.weight.transpose(-2, -1)
                + output.bias[..., None, :]
                + (hidden @ met.transpose(-2, -1) + 1) @ second
            )

        for _ in range(self.config.steps):
            hidden, predicted = predict(slice(-1))
            step = rate * weights[..., None] * (values - predicted)
            backward = step @ output.weight + step @ second.transpose(-2, -1) @ met
            first = decay * first + backward * (self.gain - hidden**2 / self.gain)
            met, second = torch.cat([met, hidden], dim=1), torch.cat([decay * second, step], dim=1)
        return predict(slice(-1, None))[1][:, 0]
