"""What the classification methods share: the task metric, the memory and the shape of a result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from memiml_core.classification.fitting.metric import TaskMetric
from memiml_core.classification.fitting.support import Support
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
        return cls._from_neighbours(state.memory, state.memory.read(points, neighbours), texts, keys, points)

    def with_neighbours(self, memory: Memory, reading: Neighbours) -> "Queries":
        return self._from_neighbours(memory, reading, *self[:3])

    @classmethod
    def _from_neighbours(
        cls, memory: Memory, reading: Neighbours, texts: Sequence[str], keys: Tensor, points: Tensor
    ) -> "Queries":
        return cls(
            texts,
            keys,
            points,
            reading,
            memory.keys[reading.rows],
            memory.columns["values"][reading.rows].to(points),
        )


class ProjectedSupport(NamedTuple):
    """A support set under its own metric."""

    support: Support
    metric: TaskMetric
    points: Tensor
    rows: list[int]
    """The examples that fit the inner loop's budget."""


class Adapted(NamedTuple):
    weights: dict[str, Tensor]
    errors: Tensor | None = None
    """How far θ′ is from each support example's label, from 0 to 1, [n]"""


class LabellerNetwork(nn.Module, ABC):
    """`fit` and `score` are differentiable, so meta-training runs the code that serves."""

    kinds: tuple[Kind, ...] = ("classification",)

    def __init__(self, config: LabellerConfig, keys: KeyNetwork) -> None:
        super().__init__()
        self.config, self.keys = config, keys

    def fit(self, support: Support, second_order: bool = False) -> Steps[TaskState]:
        config, capacity = self.config, self.config.memory.capacity
        rows = support.balanced_rows(config.inner_loop.budget)
        multilabel = support.kind == "multilabel"
        prior = config.whitening_prior if config.whitening else None
        keys, targets = support.keys[rows], support.targets[rows]
        metric = TaskMetric.fit(keys, targets, self._key_scales(keys, targets, multilabel), prior, multilabel)
        points = metric(support.keys)
        yield None
        weights, errors = yield from self._adapt(ProjectedSupport(support, metric, points, rows), second_order)
        yield None
        # Every label keeps a slot, and so do the examples that θ′ gets wrong: those are the corrections.
        pinned = support.targets.argmax(0).tolist()
        if errors is not None:
            worst = errors.argsort(descending=True, stable=True)[: capacity // 2]
            pinned += worst[errors[worst] > 0.5].tolist()
        memory = yield from Memory.write(
            capacity,
            support.slots,
            points,
            pinned,
            values=support.targets.to(torch.bool),
            embeddings=self.keys.embeddings_of(support.keys).half(),
        )
        return TaskState(support.kind, memory, metric._asdict() | weights, support.labels)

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


def link(logits: Tensor, kind: Kind) -> Tensor:
    return logits.sigmoid() if kind == "multilabel" else logits.softmax(-1)
