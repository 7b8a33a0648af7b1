import torch

from memiml_core.method.inner_loop import AdamDirection, descend
from memiml_core.types.steps import run


def problem():
    torch.manual_seed(0)
    return torch.randn(5, 3).double().requires_grad_(), torch.randn(3).double().requires_grad_()


def adapted(inputs, theta, rate, second_order, **options):
    return run(descend(lambda w: (inputs @ w).tanh().square().sum(), theta, rate, 3, second_order, **options))


def test_the_second_order_meta_gradient_matches_finite_differences():
    rate = torch.tensor(0.1).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda *given: adapted(*given, second_order=True), (*problem(), rate))


def test_first_order_treats_the_inner_gradients_as_constants():
    inputs, theta = problem()
    result = adapted(inputs, theta, 0.1, second_order=False)
    result.sum().backward()
    assert torch.equal(theta.grad, torch.ones_like(theta))
    assert inputs.grad is None
    assert torch.equal(result, adapted(inputs, theta, 0.1, second_order=True))


def test_the_adam_inner_loop_is_torchs_adam():
    inputs, theta = problem()
    ours = adapted(inputs, theta, 0.1, second_order=False, direction=AdamDirection())
    optimiser = torch.optim.Adam([theta], lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        (inputs @ theta).tanh().square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(ours, theta, atol=1e-6, rtol=0)
