"""Makes a single-label task's confidence match its accuracy, without changing any answer."""

import torch
from torch import Tensor, nn


class Calibration(nn.Module):
    """The power to which a task's probabilities are raised, from the figures that describe the task.

    The gates are surer or less sure than they should be on labels that they never met, so this is fitted last, on
    validation tasks. Until then the power is 1.
    """

    def __init__(self, figures: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(figures))
        self.weight = nn.Parameter(torch.zeros(figures))
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, figures: Tensor) -> Tensor:
        return ((figures - self.centre) @ self.weight + self.bias).tanh().exp()


def raised(probabilities: Tensor, power: Tensor) -> Tensor:
    """Probabilities [..., labels] to a power, scaled to add up to 1 again. Zeros stay zero."""
    return (power * probabilities.clamp(min=1e-30).log()).softmax(-1)
