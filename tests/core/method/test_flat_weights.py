import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

from memiml_core.method.flat_weights import FlatWeights


def test_a_vector_replaces_only_the_named_weights_and_only_for_one_call():
    torch.manual_seed(0)
    layer, inputs, vector = nn.Linear(3, 2), torch.randn(4, 3), torch.randn(6)
    flat, before = FlatWeights(layer, ["weight"]), layer(inputs)
    torch.testing.assert_close(flat.call(vector, inputs), inputs @ vector.view(2, 3).T + layer.bias)
    assert torch.equal(flat.call(None, inputs), before)
    assert torch.equal(flat.call(flat.vector(), input=inputs), before)


def test_gradients_reach_the_module_through_its_vector():
    layer = nn.Linear(3, 1)
    flat = FlatWeights(layer, ["bias", "weight"])
    flat.call(2 * flat.vector(), torch.tensor([1.0, 2.0, 3.0])).backward()
    assert (layer.bias.grad.tolist(), layer.weight.grad.tolist()) == ([2], [[2, 4, 6]])


def test_threads_never_see_each_others_weights():
    layer = nn.Linear(1, 1, bias=False)
    layer.register_forward_pre_hook(lambda *_: time.sleep(0.005))  # Lets other threads run in mid-call.
    flat = FlatWeights(layer, ["weight"])
    with ThreadPoolExecutor(8) as pool:
        outputs = pool.map(lambda weight: flat.call(torch.tensor([float(weight)]), torch.ones(1)).item(), range(16))
    assert list(outputs) == list(range(16))
