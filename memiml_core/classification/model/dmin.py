"""Dynamic Memory Induction Networks (Geng et al., ACL 2020), on the same frozen keys as the default classifier."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from memiml_core.classification.fitting.readout_gate import ReadoutGate
from memiml_core.classification.model.network import Adapted, LabellerNetwork, ProjectedSupport, Queries
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import DminConfig
from memiml_core.types.steps import Steps

_MOST_SHOTS = 64
_ROUTED_AT_ONCE = 256


def squash(vectors: Tensor) -> Tensor:
    """Keeps each vector's direction and brings its length below 1."""
    squared = vectors.square().sum(-1, keepdim=True)
    return vectors * (squared + 1e-12).sqrt() / (1 + squared)


def standardise(vectors: Tensor) -> Tensor:
    """The dot product of two results is their inputs' Pearson correlation."""
    return normalize(vectors - vectors.mean(-1, keepdim=True), dim=-1)


class Routing(nn.Module):
    """Dynamic memory routing, q′ = DMR(M, q)."""

    def __init__(self, size: int, capsules: int, iterations: int) -> None:
        super().__init__()
        if size % capsules:
            raise ValueError(f"{capsules} capsules do not divide keys of size {size}.")
        self.capsules, self.iterations = capsules, iterations
        # Every W_j, stacked. At first each capsule is one slice of the input, scaled to a length of about 1.
        self.weight = nn.Parameter(torch.eye(size) * capsules**0.5)
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, memory: Tensor, present: Tensor, queries: Tensor) -> Tensor:
        """Routes each query over each memory: [M, slots, d], [M, slots] and [Q, d] give [M, Q, d]."""
        slots = self._capsules(memory).transpose(1, 2)  # m̂: [M, capsules, slots, c]
        query = self._capsules(queries).transpose(0, 1)[None]  # q̂: [1, capsules, Q, c]
        standard = standardise(slots).mT
        logits = slots.new_zeros(len(slots), self.capsules, len(queries), slots.shape[2])  # α
        for _ in range(self.iterations):
            agreement = (standardise(query) @ standard).tanh()  # p
            routed = squash(((logits.softmax(1) + agreement) * present[:, None, None]) @ slots)  # v
            logits = logits + agreement * (routed @ slots.mT)
            query = (query + routed) / 2
        return routed.transpose(1, 2).flatten(2)

    def _capsules(self, vectors: Tensor) -> Tensor:
        return squash(nn.functional.linear(vectors, self.weight, self.bias).unflatten(-1, (self.capsules, -1)))


class DminTheta(nn.Module):
    def __init__(self, keys: KeyNetwork, config: DminConfig) -> None:
        super().__init__()
        size = keys.size
        self.readout_gate = ReadoutGate(keys)
        self.base = nn.Parameter(normalize(torch.randn(config.base_classes, size)))
        """W_base: the supervised stage's class vectors, which then serve as the memory."""
        self.log_scale = nn.Parameter(torch.tensor(math.log(10.0)))
        self.memory_module = Routing(size, config.capsules, config.iterations)
        self.induction = Routing(size, config.capsules, config.iterations)
        self.memory_share = nn.Parameter(torch.tensor(0.05))

    def cosine_logits(self, vectors: Tensor, classes: Tensor) -> Tensor:
        """τ·cos, for class vectors [labels, d] or, one set for each vector, [n, labels, d]."""
        cosines = (normalize(classes, dim=-1) @ normalize(vectors)[:, :, None])[..., 0]
        return self.log_scale.exp() * cosines


class Dmin(LabellerNetwork):
    """One departure: the memory module's output is added to the support vector instead of replacing it.

    Its output lies in the span of W_base. The paper's encoder is trained to suit that; a frozen one
    would lose whatever separates unseen classes.
    """

    config: DminConfig

    def __init__(self, config: DminConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.theta = DminTheta(keys, config)

    def _key_scales(self, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        return self.theta.readout_gate.forward(keys, targets, multilabel)

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        support, _, points, rows = task
        vectors = points[rows]
        if self.config.dynamic_memory:
            base, recalled = normalize(self.theta.base)[None], []
            for part in vectors.split(_ROUTED_AT_ONCE):
                recalled.append(self.theta.memory_module(base, base.new_ones(base.shape[:2]), part)[0])
                yield None
            vectors = normalize(vectors + self.theta.memory_share * torch.cat(recalled))
        classes = [vectors[members > 0][:_MOST_SHOTS] for members in support.targets[rows].T]
        present = pad_sequence([members.new_ones(len(members)) for members in classes], batch_first=True)
        return Adapted({"supports": pad_sequence(classes, batch_first=True), "present": present})

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        supports, present = state.weights["supports"], state.weights["present"]
        if self.config.query_induction:
            classes = self.theta.induction(supports, present, queries.points).transpose(0, 1)
        else:
            classes = supports.sum(1)
        return self.theta.cosine_logits(queries.points, classes).softmax(1)
