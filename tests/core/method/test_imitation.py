import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from memiml_core.method.imitation import OutputLayer, ValuePredictor
from memiml_core.types.config import ImitationConfig

LOSSES = {
    "squared": (lambda o: o, lambda o, v: (o - v).square().sum(1) / 2),
    "softmax": (lambda o: o.softmax(-1), lambda o, v: functional.cross_entropy(o, v, reduction="none")),
    "sigmoid": (torch.sigmoid, lambda o, v: functional.binary_cross_entropy_with_logits(o, v, reduction="none").sum(1)),
}


def by_autograd(omega, output, query, keys, values, shares, link, reconstruction):
    """Eq. 3 and 4 as the paper writes them, on a copy of ω."""
    start = [weight.detach() for weight in (omega.weight, omega.bias, *output)]

    def g(weights, inputs):
        return functional.linear(omega.gain * functional.linear(inputs, *weights[:2]).tanh(), *weights[2:])

    weights = start
    for _ in range(omega.config.steps):
        weights = [weight.detach().requires_grad_() for weight in weights]
        drift = sum((weight - first).square().sum() for weight, first in zip(weights, start, strict=True))
        loss = omega.config.gamma * drift + shares @ reconstruction(g(weights, keys), values)
        gradients = torch.autograd.grad(loss, weights)
        weights = [w - omega.config.rate * gradient for w, gradient in zip(weights, gradients, strict=True)]
    return link(g(weights, query))


@pytest.mark.parametrize("loss", LOSSES)
@given(seed=st.integers(0, 999), steps=st.integers(0, 8), neighbours=st.integers(1, 6), gamma=st.floats(0, 0.5))
def test_batched_local_adaptation_equals_autograd_on_each_query(loss, seed, steps, neighbours, gamma):
    torch.manual_seed(seed)
    omega = ValuePredictor(7, ImitationConfig(hidden=9, steps=steps, rate=0.4, gamma=gamma)).double()
    output = OutputLayer(torch.randn(4, 9).double(), torch.randn(4).double())
    queries, keys = (functional.normalize(torch.randn(*s, 7).double(), dim=-1) for s in ((3,), (3, neighbours)))
    values, shares = torch.randn(3, neighbours, 4).double().softmax(2), torch.randn(3, neighbours).double().softmax(1)
    before = omega.weight.clone()

    batched = omega.adapt_locally(queries, keys, values, shares, output, LOSSES[loss][0])

    alone = [by_autograd(omega, output, *row, *LOSSES[loss]) for row in zip(queries, keys, values, shares, strict=True)]
    torch.testing.assert_close(batched, torch.stack(alone), atol=1e-12, rtol=1e-9)
    assert batched.requires_grad  # The token memory is meta-trained through it.
    assert torch.equal(omega.weight, before)
