"""What the classification methods share: the task metric, the memory and the shape of a result."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from memiml_core.classification.fitting.metric import TaskMetric
from memiml_core.classification.fitting.support import Support
from memiml_core.classification.fitting.terms import term_logits
from memiml_core.classification.guidance.calibration import Calibration
from memiml_core.classification.guidance.guide import Guidance, Guide
from memiml_core.classification.texts.aspects import AspectRelevance, focused_key, plain_relevance
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.memory import Memory, Neighbours
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import LabellerConfig
from memiml_core.types.examples import Kind
from memiml_core.types.steps import Steps


class Queries(NamedTuple):
    texts: Sequence[str]
    keys: Tensor
    points: Tensor
    """The keys under the task's metric."""
    term_logits: Tensor
    """What the texts' words add to each label's logit, [Q, labels]"""
    reading: Neighbours
    """The rows and distances of the memory slots nearest to each query."""
    neighbours: Tensor
    """The points of the slots read, [Q, N, d]"""
    values: Tensor
    """Their labels, [Q, N, labels]"""

    @classmethod
    def of(cls, state: TaskState, texts: Sequence[str], keys: Tensor, neighbours: int) -> "Queries":
        assert state.memory
        points = TaskMetric.of(state.weights)(keys)
        has_terms = "terms" in state.weights
        logits = term_logits(state.weights, texts) if has_terms else keys.new_zeros(len(keys), len(state.labels))
        reading = state.memory.read(points, neighbours)
        return cls(texts, keys, points, logits, *_read(state.memory, reading))

    def with_neighbours(self, memory: Memory, reading: Neighbours) -> "Queries":
        return Queries(*self[:4], *_read(memory, reading))


def _read(memory: Memory, reading: Neighbours) -> tuple[Neighbours, Tensor, Tensor]:
    return reading, memory.keys[reading.rows], memory.columns["values"][reading.rows].to(memory.keys)


class ProjectedSupport(NamedTuple):
    """A support set under its own metric."""

    support: Support
    metric: TaskMetric
    points: Tensor
    rows: list[int]
    """The examples that fit the inner loop's budget."""
    guidance: Guidance | None


class Adapted(NamedTuple):
    weights: dict[str, Tensor]
    errors: Tensor | None = None
    """How far θ′ is from each support example's label, from 0 to 1, [n]"""


class GuidedTheta(nn.Module):
    """The part of θ that every guided method has."""

    def __init__(self, keys: KeyNetwork, figures: int) -> None:
        super().__init__()
        self.guide = Guide(keys)
        self.aspects = AspectRelevance(keys.width, keys.size)
        self.calibration = Calibration(figures)


class LabellerNetwork(nn.Module, ABC):
    """`fit` and `score` are differentiable, so meta-training runs the code that serves."""

    kinds: tuple[Kind, ...] = ("classification",)

    def __init__(self, config: LabellerConfig, keys: KeyNetwork) -> None:
        super().__init__()
        self.config, self.keys = config, keys

    @property
    def guided(self) -> GuidedTheta | None:
        """θ, if it learns from names and a pile."""
        theta = getattr(self, "theta", None)
        return theta if isinstance(theta, GuidedTheta) else None

    def fit(self, support: Support, second_order: bool = False) -> Steps[TaskState]:
        config, guidance = self.config, None
        support = support if self.guided else support.with_names_as_examples()
        rows = support.balanced_rows(config.inner_loop.budget)
        prior = config.whitening_prior if config.whitening else None
        if self.guided:
            sample = support.only(rows)
            guidance = yield from sample.reuse("guidance", self.guided.guide.forward(sample, prior))
            metric = guidance.metric
        else:
            keys, targets, multilabel = support.keys[rows], support.targets[rows], support.kind == "multilabel"
            metric = TaskMetric.fit(keys, targets, self._key_scales(keys, targets, multilabel), prior, multilabel)
        task = ProjectedSupport(support, metric, metric(support.keys), rows, guidance)
        yield None
        weights, errors = yield from self._adapt(task, second_order)
        yield None
        memory = yield from self._write_memory(task, errors)
        return TaskState(support.kind, memory, metric._asdict() | weights, support.labels)

    def aspect_key(self, clauses: Tensor, aspect: Tensor) -> Tensor:
        """A text's key for an aspect [..., d], from the keys of its clauses [..., n, d]. Zeros pad the clauses."""
        if self.guided:
            relevance = self.guided.aspects.forward(clauses, aspect)
            guide = self.guided.guide
            to_positive = normalize(guide.sentiment.direction * guide.scales, dim=0).detach()
            clauses = clauses + self.guided.aspects.polarity(clauses, aspect)[..., None] * to_positive
        else:
            relevance = plain_relevance(clauses, aspect, self.keys.width)
        return focused_key(clauses, aspect, relevance.masked_fill(~clauses.any(-1), -1e4))

    def _write_memory(self, task: ProjectedSupport, errors: Tensor | None) -> Steps[Memory]:
        """Every label keeps a slot, and so do the examples that θ′ gets wrong: those are the corrections."""
        capacity, support, points = self.config.memory.capacity, task.support, task.points
        if task.guidance and support.untaught:
            points = torch.cat([points, task.metric.place(task.guidance.centroids[support.untaught])])
            support = support.with_names_as_examples()
        pinned = support.targets.argmax(0).tolist()
        if errors is not None:
            worst = errors.argsort(descending=True, stable=True)[: capacity // 2]
            pinned += worst[errors[worst] > 0.5].tolist()
        columns = {
            "values": support.targets.to(torch.bool),
            "embeddings": self.keys.embeddings_of(support.keys).half(),
            "is_example": torch.arange(len(points), device=points.device) < len(task.points),
        }
        return (yield from Memory.write(capacity, support.slots, points, pinned, **columns))

    @abstractmethod
    def score(self, state: TaskState, queries: Queries) -> Tensor:
        """Each label's probability, [Q, labels]."""

    def score_all(self, tasks: Sequence[tuple[TaskState, Queries]]) -> list[Tensor]:
        """`score` for several tasks: the function that the scheduler batches."""
        return [self.score(state, queries) for state, queries in tasks]

    def _key_scales(self, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        return torch.ones_like(keys[0])

    @abstractmethod
    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        """The task's weights."""


def cosine_scale(labels: int) -> float:
    """Where a gate's factor for cosines starts. The more labels, the more it takes to be sure of one."""
    return 4 + 1.5 * math.sqrt(min(labels, 150))


def link(logits: Tensor, kind: Kind) -> Tensor:
    return logits.sigmoid() if kind == "multilabel" else logits.softmax(-1)
