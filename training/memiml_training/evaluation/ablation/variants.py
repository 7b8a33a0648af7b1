"""The classifiers that a study compares."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from memiml_core.classification.fitting.label_values import LabelPredictor
from memiml_core.classification.fitting.support import class_means
from memiml_core.classification.model.memiml import MemimlClassifier
from memiml_core.classification.model.network import Adapted, LabellerNetwork, ProjectedSupport, Queries
from memiml_core.method.inner_loop import descend
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.memory import Neighbours
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import ClassifierConfig
from memiml_core.types.steps import Steps


class Prototypes(LabellerNetwork):
    """The nearest class mean. Nothing is trained."""

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        yield None
        return Adapted({"means": normalize(class_means(task.points, task.support.targets))})

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        return (10 * queries.points @ state.weights["means"].T).softmax(1)


class EmbeddingPrototypes(Prototypes):
    """Without the readout, which hurts on new label sets unless something gates it."""

    def _key_scales(self, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        return (torch.arange(self.keys.size) < self.keys.width).to(keys)


class Maml(LabellerNetwork):
    """MAML (Finn et al. 2017): θ is where a two-layer network starts, and the inner loop adapts all of its weights.

    Every label's output row starts from one shared vector, as in Ye and Chao 2022, since tasks differ in their labels.
    """

    def __init__(self, config: ClassifierConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        size = keys.size
        starts = {"hidden": torch.eye(size), "row": torch.zeros(size), "log_rates": torch.tensor([-3.0, 1.0])}
        self.theta = nn.ParameterDict(starts)

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        points, targets = task.points[task.rows], task.support.targets[task.rows]
        start = torch.cat([self.theta["hidden"], self.theta["row"].expand(targets.shape[1], -1)])
        rates = self.theta["log_rates"].exp().repeat_interleave(torch.tensor([self.keys.size, targets.shape[1]]))
        weights = yield from descend(
            lambda weights: cross_entropy(self._logits(weights, points), targets / targets.sum(0), reduction="sum"),
            start,
            rates[:, None],
            self.config.inner_loop.steps,
            second_order,
        )
        return Adapted({"theta": weights})

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        return self._logits(state.weights["theta"], queries.points).softmax(1)

    def _logits(self, weights: Tensor, points: Tensor) -> Tensor:
        size = self.keys.size
        return normalize((size**0.5 * points @ weights[:size].T).tanh()) @ weights[size:].T


class RandomNeighbours(MemimlClassifier):
    """Reads slots at random instead of the nearest."""

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        assert state.memory
        count = queries.reading.rows.shape[1]
        rows = torch.rand(len(queries.points), len(state.memory.slots)).topk(count).indices.to(queries.points.device)
        distances, order = (state.memory.keys[rows] - queries.points[:, None]).square().sum(2).sort(1)
        return super().score(state, queries.with_neighbours(state.memory, Neighbours(rows.gather(1, order), distances)))


class _MeanOfValues(LabelPredictor):
    def locally(self, state: TaskState, queries: Queries) -> Tensor:
        return (self.neighbour_weights(queries.reading)[:, None] @ queries.values)[:, 0]


class NoValuePredictor(MemimlClassifier):
    """V̂ is the weighted mean of the values read."""

    def __init__(self, config: ClassifierConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.omega = _MeanOfValues(keys.size, config.imitation)


@dataclass(frozen=True)
class Variant:
    settings: dict[str, Any] = field(default_factory=dict)
    """Changes to the model's config, as in `{"imitation.steps": 0}`."""
    network: type[LabellerNetwork] | None = None
    trained: bool = True


_PROTOTYPES = {
    "Prototypes": Variant({"whitening": False}, Prototypes, trained=False),
    "Prototypes on the embedding alone": Variant({"whitening": False}, EmbeddingPrototypes, trained=False),
    "Prototypes under the task metric": Variant({}, Prototypes, trained=False),
}
MEMIML_VARIANTS = {
    "MemIML": Variant(),
    **_PROTOTYPES,
    "No meta-training": Variant(trained=False),
    "MAML": Variant({"guided": False, "whitening": False}, Maml),
    "No memory imitation": Variant({"beta": 1}),
    "No similarity search": Variant(network=RandomNeighbours),
    "No value predictor": Variant(network=NoValuePredictor),
    "No local adaptation": Variant({"imitation.steps": 0}),
}
DMIN_VARIANTS = {
    "DMIN, 3 iterations": Variant({"iterations": 3}),
    "DMIN, 1 iteration": Variant({"iterations": 1}),
    "No DMM": Variant({"dynamic_memory": False}),
    "No QIM": Variant({"query_induction": False}),
    **_PROTOTYPES,
}
