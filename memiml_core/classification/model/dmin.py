"""Dynamic Memory Induction Networks (Geng et al., ACL 2020), on the same frozen keys as the default classifier."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from memiml_core.classification.fitting.readout_gate import two_layers
from memiml_core.classification.guidance.guide import GUIDANCE_FIGURES
from memiml_core.classification.guidance.shares import log_shares
from memiml_core.classification.model.imitating import blend_with_duplicates
from memiml_core.classification.model.network import (
    Adapted,
    GuidedTheta,
    LabellerNetwork,
    ProjectedSupport,
    Queries,
    cosine_scale,
)
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import DminConfig
from memiml_core.types.steps import Steps

MOST_SHOTS = 64
ROUTED_AT_ONCE = 256
_RECALLED = 24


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
        """Routes each query over each memory: [M, slots, d], [M, slots] and [Q, d] give [M, Q, d].

        With queries [M, Q, d], each memory has queries of its own.
        """
        slots = self._capsules(memory).transpose(1, 2)  # m̂: [M, capsules, slots, c]
        query = self._capsules(queries).transpose(-3, -2)  # q̂: [capsules, Q, c], for all memories or for each
        standard = standardise(slots).mT
        logits = slots.new_zeros(len(slots), self.capsules, queries.shape[-2], slots.shape[2])  # α
        for _ in range(self.iterations):
            agreement = (standardise(query) @ standard).tanh()  # p
            routed = squash(((logits.softmax(1) + agreement) * present[:, None, None]) @ slots)  # v
            logits = logits + agreement * (routed @ slots.mT)
            query = (query + routed) / 2
        return routed.transpose(1, 2).flatten(2)

    def _capsules(self, vectors: Tensor) -> Tensor:
        return squash(nn.functional.linear(vectors, self.weight, self.bias).unflatten(-1, (self.capsules, -1)))


def cosine_logits(vectors: Tensor, classes: Tensor, log_scale: Tensor) -> Tensor:
    """τ·cos, for class vectors [labels, d] or, one set for each vector, [n, labels, d]."""
    return log_scale.exp() * (normalize(classes, dim=-1) @ normalize(vectors)[:, :, None])[..., 0]


class DminTheta(GuidedTheta):
    def __init__(self, keys: KeyNetwork, config: DminConfig) -> None:
        super().__init__(keys, GUIDANCE_FIGURES)
        size = keys.size
        self.base = nn.Parameter(normalize(torch.randn(config.base_classes, size)))
        """W_base: the supervised stage's class vectors, which then serve as the memory."""
        self.log_scale = nn.Parameter(torch.tensor(math.log(10.0)))
        self.memory_module = Routing(size, config.capsules, config.iterations)
        self.induction = Routing(size, config.capsules, config.iterations)
        self.gate = two_layers(GUIDANCE_FIGURES, 64, 4)
        """τ for the induced vector and for the centroid, and the weights of the sentiment axis and of the memory."""


class Dmin(LabellerNetwork):
    """Departs from the paper in two ways, because the encoder is frozen.

    The memory is W_base together with the task's pile, and what a support vector recalls from it is added to
    that vector instead of replacing it. A query is compared with each label's centroid as well as its induced vector.
    """

    config: DminConfig

    def __init__(self, config: DminConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.theta = DminTheta(keys, config)

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        support, metric, points, rows, guidance = task
        assert guidance
        induced, centroid, sentiment, recall = self.theta.gate(guidance.figures)
        centroids, pile = metric.place(guidance.centroids), metric(support.pile)
        # A label's support vectors are its examples, and what its name and the pile say of it.
        named = ((guidance.hint_weights > 1) | (support.targets.sum(0) == 0)).nonzero()[:, 0]
        vectors = torch.cat([metric.place(guidance.hints[named]), points[rows]])
        members = torch.cat([torch.eye(len(centroids)).to(points)[named], support.targets[rows]])
        # Without a pile, the nearest rows are other tasks' labels, which only blur a support vector.
        if self.config.dynamic_memory and len(pile):
            memory = torch.cat([metric(normalize(self.theta.base)), pile])
            vectors = normalize(vectors + 0.5 * recall.exp() * (yield from self._recall(memory, vectors)))
        classes = [vectors[column > 0][:MOST_SHOTS] for column in members.T]
        scale = 0.7 * cosine_scale(len(classes)) * (1 - 0.9 * guidance.sentiment_strength)
        weights = {
            "supports": pad_sequence(classes, batch_first=True),
            "present": pad_sequence([each.new_ones(len(each)) for each in classes], batch_first=True),
            "centroids": centroids,
            "sentiments": guidance.sentiments,
            "sentiment_weight": 2.5 * sentiment.exp() * guidance.sentiment_strength,
            "log_scales": torch.stack([induced, centroid]) + scale.log(),
            "figures": guidance.figures,
        }
        logits = cosine_logits(pile, centroids, weights["log_scales"].logsumexp(0))
        return Adapted(weights | {"prior": self.config.share_weight * log_shares(support, logits, guidance.pile)})

    def _recall(self, memory: Tensor, vectors: Tensor) -> Steps[Tensor]:
        """The dynamic memory module: each vector is routed over the rows of the memory that lie nearest to it."""
        recalled = []
        for part in vectors.split(ROUTED_AT_ONCE):
            nearest = memory[(part @ memory.T).topk(min(_RECALLED, len(memory))).indices]
            recalled.append(self.theta.memory_module(nearest, torch.ones_like(nearest[..., 0]), part[:, None])[:, 0])
            yield None
        return normalize(torch.cat(recalled))

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        weights = state.weights
        induced, centroid = weights["log_scales"]
        if self.config.query_induction:
            classes = self.theta.induction(weights["supports"], weights["present"], queries.points).transpose(0, 1)
        else:
            classes = weights["supports"].sum(1)
        gaps = self.theta.guide.sentiment.squared_gaps(
            normalize(queries.keys * weights["scales"]), weights["sentiments"]
        )
        logits = cosine_logits(queries.points, classes, induced) - weights["sentiment_weight"] * gaps
        logits = logits + cosine_logits(queries.points, weights["centroids"], centroid)
        power = self.theta.calibration(weights["figures"])
        return blend_with_duplicates((power * (logits + weights["prior"])).softmax(1), queries)
