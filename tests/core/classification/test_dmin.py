import pytest
import torch

from memiml_core.classification.model.dmin import Routing


def squash(vector):
    return vector.norm() ** 2 / (1 + vector.norm() ** 2) * vector / vector.norm()


def routed_as_on_the_slides(routing, memory, query):
    capsules, slots = range(routing.capsules), range(len(memory))
    weights, biases = routing.weight.chunk(routing.capsules), routing.bias.chunk(routing.capsules)
    m = [[squash(weights[j] @ memory[i] + biases[j]) for j in capsules] for i in slots]
    q = [squash(weights[j] @ query + biases[j]) for j in capsules]
    alpha = torch.zeros(len(memory), routing.capsules).double()
    for _ in range(routing.iterations):
        p = [[torch.corrcoef(torch.stack([m[i][j], q[j]]))[0, 1].tanh() for j in capsules] for i in slots]
        d = alpha.softmax(1)
        v = [squash(sum((d[i, j] + p[i][j]) * m[i][j] for i in slots)) for j in capsules]
        alpha = alpha + torch.tensor([[p[i][j] * m[i][j] @ v[j] for j in capsules] for i in slots])
        q = [(q[j] + v[j]) / 2 for j in capsules]
    return torch.cat(v)


@pytest.mark.parametrize("iterations", [1, 2, 3])
@torch.no_grad()
def test_batched_routing_is_the_slides_algorithm(iterations):
    torch.manual_seed(iterations)
    routing = Routing(12, 3, iterations).double()
    routing.weight.normal_(std=0.3)
    routing.bias.normal_(std=0.3)
    memories, queries, sizes = torch.randn(2, 5, 12).double(), torch.randn(3, 12).double(), [5, 2]
    present = (torch.arange(5) < torch.tensor(sizes)[:, None]).double()
    expected = [
        torch.stack([routed_as_on_the_slides(routing, memory[:size], query) for query in queries])
        for memory, size in zip(memories, sizes, strict=True)
    ]
    torch.testing.assert_close(routing(memories, present, queries), torch.stack(expected))
