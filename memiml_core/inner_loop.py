"""The inner loop (Eq. 2): gradient descent from θ to a task's θ′."""

from collections.abc import Callable

import torch
from torch import Tensor


def descend(loss: Callable[[Tensor], Tensor], weights: Tensor, rate: Tensor, steps: int, second_order: bool) -> Tensor:
    """θ′ after `steps` of θ ← θ − α·∇loss(θ). `weights` itself is never changed.

    The result is differentiable with respect to `weights` and `rate`. With `second_order` it is also
    differentiable through the gradients themselves, and so with respect to whatever `loss` reads.
    """
    for _ in range(steps):
        with torch.enable_grad():
            point = weights if second_order and weights.requires_grad else weights.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(loss(point), point, create_graph=second_order)
        weights = weights - rate * gradient
    return weights
