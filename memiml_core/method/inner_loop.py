"""The inner loop (Eq. 2): gradient descent from θ to a task's θ′."""

from collections.abc import Callable

import torch
from torch import Tensor

from memiml_core.types.steps import Steps


def descend(
    loss: Callable[[Tensor], Tensor],
    weights: Tensor,
    rate: Tensor | float,
    steps: int,
    second_order: bool,
    direction: Callable[[Tensor], Tensor] = lambda gradient: gradient,
) -> Steps[Tensor]:
    """θ′ after `steps` of θ ← θ − α·∇loss(θ). `weights` itself is never changed.

    The result is differentiable with respect to `weights` and `rate`. With `second_order` it is also
    differentiable through the gradients themselves, and so with respect to whatever `loss` reads.
    """
    for _ in range(steps):
        with torch.enable_grad():
            point = weights if second_order and weights.requires_grad else weights.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(loss(point), point, create_graph=second_order)
        weights = weights - rate * direction(gradient)
        yield None
    return weights


class AdamDirection:
    """Makes one inner loop Adam instead of plain descent, as in Appendix B.2."""

    def __init__(self) -> None:
        self._steps = 0
        self._mean: Tensor | float = 0.0
        self._square: Tensor | float = 0.0

    def __call__(self, gradient: Tensor) -> Tensor:
        self._steps += 1
        self._mean = mean = 0.9 * self._mean + 0.1 * gradient
        self._square = square = 0.999 * self._square + 0.001 * gradient**2
        scaled: Tensor = mean / (1 - 0.9**self._steps) / (square / (1 - 0.999**self._steps) + 1e-16).sqrt()
        return scaled
