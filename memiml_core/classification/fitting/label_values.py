"""ω for classification, where a slot's value is its label."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from memiml_core.classification.fitting.support import class_means
from memiml_core.classification.model.across_tasks import ABSENT
from memiml_core.classification.model.network import Queries, link
from memiml_core.method.imitation import OutputLayer, ValuePredictor
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import ImitationConfig
from memiml_core.types.examples import Kind


class LabelPredictor(ValuePredictor):
    """Labels are arbitrary, so only the first layer is shared. A task's output rows are its class means."""

    def __init__(self, key_size: int, config: ImitationConfig) -> None:
        super().__init__(key_size, config)
        self.log_scale = nn.Parameter(torch.full((2,), math.log(16.0)))
        """One value for single-label tasks, and one for multi-label ones."""
        self.threshold = nn.Parameter(torch.tensor(0.25))

    def task_rows(self, points: Tensor, targets: Tensor, kind: Kind) -> dict[str, Tensor]:
        multilabel = kind == "multilabel"
        scale = self.log_scale[int(multilabel)].exp()
        rows = scale * normalize(class_means(self.hidden(points.detach()), targets))
        return {"value_rows": rows, "value_bias": (-scale * self.threshold * multilabel).expand(len(rows))}

    def globally(self, state: TaskState, points: Tensor) -> Tensor:
        """g_ω before local adaptation. Its loss is L^rec, the only one that trains ω."""
        return link(self(points.detach(), _output(state.weights)), state.kind)

    @torch.no_grad()
    def locally(self, state: TaskState, queries: Queries) -> Tensor:
        """V̂, [Q, labels]"""
        weights = self.neighbour_weights(queries.reading)
        output = _output(state.weights)
        return self.adapt_locally(
            queries.points, queries.neighbours, queries.values, weights, output, lambda o: link(o, state.kind)
        )


def _output(weights: Mapping[str, Tensor]) -> OutputLayer:
    return OutputLayer(weights["value_rows"], weights["value_bias"] + weights.get(ABSENT, 0.0))
