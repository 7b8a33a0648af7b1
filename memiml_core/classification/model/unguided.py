"""The classifier and DMIN that learn from examples alone, which bundles of format 1 hold."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from torch.nn.utils.rnn import pad_sequence

from memiml_core.classification.fitting.difficulty import DIFFICULTY_SIZE, difficulty
from memiml_core.classification.fitting.label_values import LabelPredictor
from memiml_core.classification.fitting.readout_gate import ReadoutGate, two_layers
from memiml_core.classification.fitting.support import class_means
from memiml_core.classification.model.across_tasks import ABSENT
from memiml_core.classification.model.dmin import MOST_SHOTS, ROUTED_AT_ONCE, Routing, cosine_logits
from memiml_core.classification.model.imitating import ImitatingClassifier, adapt_head
from memiml_core.classification.model.network import Adapted, LabellerNetwork, ProjectedSupport, Queries, link
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import ClassifierConfig, DminConfig
from memiml_core.types.steps import Steps

_BIAS_FEATURE = 0.25
_ORDINAL_SIZE = 8
_ORDINAL_GAIN = 4.0
_HEAD_RATE = 7.0
_HIGHEST_BETA = 0.7
"""Without a cap, β overfits the meta-training tasks and ignores V̂, which helps on unseen ones."""


class UnguidedTheta(nn.Module):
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


class UnguidedClassifier(ImitatingClassifier):
    theta: UnguidedTheta
    scoring_weights = ("head", "shift_centre", "ordinal_centroids", "difficulty", "value_rows", "value_bias")

    def __init__(self, config: ClassifierConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.theta = UnguidedTheta(keys, config)
        self.omega = LabelPredictor(keys.size, config.imitation)
        self.exported = {}

    def _key_scales(self, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        return self.theta.readout_gate.forward(keys, targets, multilabel)

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        support, metric, points, rows, _ = task
        multilabel, targets = support.kind == "multilabel", support.targets[rows]
        shifts = self.theta.shifts(support.keys)
        shift_centre = class_means(shifts[rows], targets).mean(0) * (not multilabel)
        all_features = self.theta.features(points, shifts - shift_centre)
        features = all_features[rows]
        head = self.theta.initial_head(features, support.keys[rows], targets, multilabel)
        rate = self.theta.log_rate[int(multilabel)].exp()
        head = yield from adapt_head(
            head, features, targets, multilabel, rate, self.config.inner_loop.steps, second_order
        )
        errors = (link(all_features @ head.T, support.kind) - support.targets).abs().amax(1).detach()
        weights = {"head": head, "shift_centre": shift_centre}
        weights["ordinal_centroids"] = class_means(self.theta.ordinal_coordinates(support.keys[rows]), targets)
        # The metric was fitted to these labels, so under it any support would look easy.
        unwhitened = metric._replace(axes=metric.axes[:0])(support.keys[rows])
        statistics = difficulty(unwhitened, targets, errors[rows], multilabel)
        weights["difficulty"] = torch.cat([statistics, metric.scales[-1:]]).detach()
        return Adapted(weights | self.omega.task_rows(points[rows], targets, support.kind), errors)

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        weights = state.weights
        features = self.theta.features(queries.points, self.theta.shifts(queries.keys) - weights["shift_centre"])
        difficulties = weights["difficulty"].expand(features.shape[0], -1)
        gate = self.theta.gate(torch.cat([difficulties, self._closeness(queries)], dim=1))
        head_weight, ordinal_weight, sharpness = gate[:, :3].exp().split(1, 1)
        logits = head_weight * (features[:, None] @ weights["head"].transpose(-2, -1))[:, 0]
        if state.kind == "classification":
            gaps = self.theta.ordinal_coordinates(queries.keys)[:, None] - weights["ordinal_centroids"]
            logits = logits - ordinal_weight * gaps.square().sum(2)
        beta = _HIGHEST_BETA * gate[:, 3:].sigmoid()
        return self._interpolate(state, queries, logits, weights.get(ABSENT, 0.0), sharpness, beta)


class UnguidedDminTheta(nn.Module):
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


class UnguidedDmin(LabellerNetwork):
    """One departure: the memory module's output is added to the support vector instead of replacing it.

    Its output lies in the span of W_base. The paper's encoder is trained to suit that; a frozen one
    would lose whatever separates unseen classes.
    """

    config: DminConfig

    def __init__(self, config: DminConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.theta = UnguidedDminTheta(keys, config)

    def _key_scales(self, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        return self.theta.readout_gate.forward(keys, targets, multilabel)

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        support, _, points, rows, _ = task
        vectors = points[rows]
        if self.config.dynamic_memory:
            base, recalled = normalize(self.theta.base)[None], []
            for part in vectors.split(ROUTED_AT_ONCE):
                recalled.append(self.theta.memory_module(base, base.new_ones(base.shape[:2]), part)[0])
                yield None
            vectors = normalize(vectors + self.theta.memory_share * torch.cat(recalled))
        classes = [vectors[members > 0][:MOST_SHOTS] for members in support.targets[rows].T]
        present = pad_sequence([members.new_ones(len(members)) for members in classes], batch_first=True)
        return Adapted({"supports": pad_sequence(classes, batch_first=True), "present": present})

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        supports, present = state.weights["supports"], state.weights["present"]
        if self.config.query_induction:
            classes = self.theta.induction(supports, present, queries.points).transpose(0, 1)
        else:
            classes = supports.sum(1)
        return cosine_logits(queries.points, classes, self.theta.log_scale).softmax(1)
