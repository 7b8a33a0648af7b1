"""The default classifier: a head adapted by the inner loop, interpolated with memory imitation (Eq. 5)."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize, pad

from memiml_core.classification.fitting.difficulty import DIFFICULTY_SIZE, difficulty
from memiml_core.classification.fitting.label_values import LabelPredictor
from memiml_core.classification.fitting.readout_gate import ReadoutGate, two_layers
from memiml_core.classification.fitting.support import class_means
from memiml_core.classification.model.across_tasks import ABSENT, Stacked, stack, unstack
from memiml_core.classification.model.network import Adapted, LabellerNetwork, ProjectedSupport, Queries, link
from memiml_core.method.inner_loop import descend
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import ClassifierConfig
from memiml_core.types.examples import Kind
from memiml_core.types.steps import Steps

_BIAS_FEATURE = 0.25
_ORDINAL_SIZE = 8
_ORDINAL_GAIN = 4.0
_HEAD_RATE = 7.0
_HIGHEST_BETA = 0.7
"""Without a cap, β overfits the meta-training tasks and ignores V̂, which helps on unseen ones."""
SCORING_WEIGHTS = ("head", "shift_centre", "ordinal_centroids", "difficulty", "value_rows", "value_bias")
_SAME, _ALMOST_SAME = 0.004, 0.15
"""Squared distances within which a stored example decides the answer by itself."""


class ClassifierTheta(nn.Module):
    """θ. A parameter of length 2 has one value for single-label tasks, and one for multi-label ones."""

    def __init__(self, keys: KeyNetwork, config: ClassifierConfig) -> None:
        super().__init__()
        key_size = keys.size
        self.readout_gate = ReadoutGate(keys)
        self.adapter = two_layers(key_size, config.adapter_size, key_size)
        self.log_gains = nn.Parameter(torch.zeros(key_size))
        self.log_scale = nn.Parameter(torch.full((2,), math.log(10.0)))
        self.log_rate = nn.Parameter(torch.full((2,), math.log(_HEAD_RATE * config.inner_loop.rate)))
        self.threshold = nn.Parameter(torch.tensor(0.4))
        self.ordinal_projection = nn.Linear(key_size, _ORDINAL_SIZE, bias=False)
        """Axes along which Euclidean distance is used. A cosine cannot find a label that lies between two others."""
        self.class_prior = two_layers(key_size, 32, 1)
        """How common a label tends to be, from where its examples lie: a support set does not tell."""
        self.gate = two_layers(DIFFICULTY_SIZE + 3, 64, 4)
        """The weights of the head, the ordinal distance and V̂, and β."""

    def shifts(self, keys: Tensor) -> Tensor:
        shifts: Tensor = self.adapter(keys * keys.shape[1] ** 0.5) / keys.shape[1] ** 0.5
        return shifts

    def ordinal_coordinates(self, keys: Tensor) -> Tensor:
        coordinates: Tensor = _ORDINAL_GAIN * self.ordinal_projection(keys)
        return coordinates

    def features(self, points: Tensor, shifts: Tensor) -> Tensor:
        return pad(normalize(points * self.log_gains.exp() + shifts, eps=1e-3), (0, 1), value=_BIAS_FEATURE)

    def initial_head(self, features: Tensor, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        """Where the inner loop starts: each label's row is its class mean, so labels need no fixed order."""
        scale = self.log_scale[int(multilabel)].exp()
        rows = scale * normalize(class_means(features[:, :-1], targets), eps=1e-3)
        if multilabel:
            bias = (-scale * self.threshold).expand(len(rows), 1)
        else:
            bias = self.class_prior(class_means(keys, targets) * keys.shape[1] ** 0.5)
        return torch.cat([rows, bias / _BIAS_FEATURE], dim=1)


class MemimlClassifier(LabellerNetwork):
    kinds = ("classification", "multilabel")
    config: ClassifierConfig

    def __init__(self, config: ClassifierConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.theta = ClassifierTheta(keys, config)
        self.omega = LabelPredictor(keys.size, config.imitation)
        self.exported: dict[Kind, Callable[[Stacked], Tensor]] = {}
        """Faster forms of `score` for stacked queries."""

    def _key_scales(self, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        return self.theta.readout_gate.forward(keys, targets, multilabel)

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        support, metric, points, rows = task
        multilabel, targets = support.kind == "multilabel", support.targets[rows]
        shifts = self.theta.shifts(support.keys)
        shift_centre = class_means(shifts[rows], targets).mean(0) * (not multilabel)
        all_features = self.theta.features(points, shifts - shift_centre)
        features, counts = all_features[rows], targets.sum(0).clamp(min=1)
        head = self.theta.initial_head(features, support.keys[rows], targets, multilabel)
        rate = self.theta.log_rate[int(multilabel)].exp()
        if multilabel:
            # The loss's curvature grows with a label's true and predicted positives, so its step shrinks with them.
            rate = rate / (counts + (features @ head.T).sigmoid().sum(0).detach())[:, None]

        def loss(head: Tensor) -> Tensor:
            if multilabel:
                return binary_cross_entropy_with_logits(features @ head.T, targets, reduction="sum")
            # Every label weighs the same, however few its examples.
            return cross_entropy(features @ head.T, targets / counts, reduction="sum")

        head = yield from descend(loss, head, rate, self.config.inner_loop.steps, second_order)
        errors = (link(all_features @ head.T, support.kind) - support.targets).abs().amax(1).detach()
        weights = {"head": head, "shift_centre": shift_centre}
        weights["ordinal_centroids"] = class_means(self.theta.ordinal_coordinates(support.keys[rows]), targets)
        # The metric was fitted to these labels, so under it any support would look easy.
        unwhitened = metric._replace(axes=metric.axes[:0])(support.keys[rows])
        statistics = difficulty(unwhitened, targets, errors[rows], multilabel)
        weights["difficulty"] = torch.cat([statistics, metric.scales[-1:]]).detach()
        return Adapted(weights | self.omega.task_rows(points[rows], targets, support.kind), errors)

    @torch.inference_mode()
    def score_all(self, tasks: Sequence[tuple[TaskState, Queries]]) -> list[Tensor]:
        """Single queries share a batch if their tasks are of one kind, with about as many labels."""
        groups, scores = defaultdict(list), {}
        for number, (state, queries) in enumerate(tasks):
            if len(queries.texts) == 1:
                groups[state.kind, (len(state.labels) // 16).bit_length()].append(number)
            else:
                scores[number] = self.score(state, queries)
        for (kind, _), numbers in groups.items():
            stacked = stack([tasks[number] for number in numbers], SCORING_WEIGHTS)
            rows = self.exported[kind](stacked) if self.exported else self.score(*unstack(kind, stacked)).cpu()
            scores |= {n: rows[row : row + 1, : len(tasks[n][0].labels)] for row, n in enumerate(numbers)}
        return [scores[number] for number in range(len(tasks))]

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        """The weights are one task's, or have a row for each query."""
        weights, distances = state.weights, queries.reading.squared_distances
        features = self.theta.features(queries.points, self.theta.shifts(queries.keys) - weights["shift_centre"])
        neighbour_weights = self.omega.neighbour_weights(queries.reading)
        closeness = torch.stack([1 - distances[:, 0] / 2, neighbour_weights[:, 0]], dim=1)
        gate = self.theta.gate(torch.cat([weights["difficulty"].expand(features.shape[0], -1), closeness], dim=1))
        head_weight, ordinal_weight, value_sharpness = gate[:, :3].exp().split(1, 1)
        absent = weights.get(ABSENT, 0.0)
        logits = head_weight * (features[:, None] @ weights["head"].transpose(-2, -1))[:, 0] + absent
        if state.kind == "classification":
            gaps = self.theta.ordinal_coordinates(queries.keys)[:, None] - weights["ordinal_centroids"]
            logits = logits - ordinal_weight * gaps.square().sum(2)
        base = link(logits, state.kind)
        if self.config.beta == 1:
            return base
        imitated = self.omega.locally(state, queries).clamp(1e-7, 1 - 1e-7)
        value_logits = imitated.logit() if state.kind == "multilabel" else imitated.log()
        beta = _HIGHEST_BETA * gate[:, 3:].sigmoid() if self.config.beta is None else self.config.beta
        interpolated = torch.lerp(link(value_sharpness * value_logits + absent, state.kind), base, beta)
        return _blend_with_duplicates(interpolated, queries)


def _blend_with_duplicates(probabilities: Tensor, queries: Queries) -> Tensor:
    """Moves the prediction for a copy or near-copy of a stored example towards that example's label."""
    distances = queries.reading.squared_distances
    # The second term lets an exact match outweigh many near-duplicates that have another label.
    votes = (-8 * distances / _ALMOST_SAME + 8 * (-((distances / _SAME) ** 2)).exp()).softmax(1)
    duplicate_weight = 0.98 * (-((distances[:, :1] / _ALMOST_SAME) ** 2)).exp()
    return torch.lerp(probabilities, (votes[:, None] @ queries.values)[:, 0], duplicate_weight)
