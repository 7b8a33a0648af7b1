"""Eq. 5 on frozen keys: a base model's prediction, interpolated with what ω imitates from the memory."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from memiml_core.classification.fitting.label_values import LabelPredictor
from memiml_core.classification.guidance.calibration import raised
from memiml_core.classification.model.across_tasks import Stacked, stack, unstack
from memiml_core.classification.model.network import LabellerNetwork, Queries, link
from memiml_core.method.inner_loop import descend
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import ClassifierConfig
from memiml_core.types.examples import Kind
from memiml_core.types.steps import Steps

_SAME, ALMOST_SAME = 0.004, 0.15
"""Squared distances within which a stored example decides the answer by itself."""


class ImitatingClassifier(LabellerNetwork):
    """In `score`, the weights are one task's, or have a row for each query."""

    kinds = ("classification", "multilabel")
    config: ClassifierConfig
    theta: nn.Module
    omega: LabelPredictor
    scoring_weights: tuple[str, ...]
    """The names of a state's weights that `score` reads."""
    exported: dict[Kind, Callable[[Stacked], Tensor]]
    """Faster forms of `score` for stacked queries."""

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
            stacked = stack([tasks[number] for number in numbers], self.scoring_weights)
            rows = self.exported[kind](stacked) if self.exported else self.score(*unstack(kind, stacked)).cpu()
            scores |= {n: rows[row : row + 1, : len(tasks[n][0].labels)] for row, n in enumerate(numbers)}
        return [scores[number] for number in range(len(tasks))]

    def _closeness(self, queries: Queries) -> Tensor:
        """The cosine with the nearest slot, and that slot's share of the neighbours' weight, [Q, 2]."""
        nearest = 1 - queries.reading.squared_distances[:, 0] / 2
        return torch.stack([nearest, self.omega.neighbour_weights(queries.reading)[:, 0]], dim=1)

    def _interpolate(
        self,
        state: TaskState,
        queries: Queries,
        logits: Tensor,
        offsets: Tensor | float,
        sharpness: Tensor,
        beta: Tensor,
        power: Tensor | None = None,
    ) -> Tensor:
        """`offsets` are added to the logits of both sides, and `sharpness` scales those of V̂.

        `power` calibrates a single-label task.
        """
        base = link(logits + offsets, state.kind)
        if self.config.beta == 1:
            return base
        imitated = self.omega.locally(state, queries).clamp(1e-7, 1 - 1e-7)
        value_logits = imitated.logit() if state.kind == "multilabel" else imitated.log()
        share = beta if self.config.beta is None else self.config.beta
        mixed = torch.lerp(link(sharpness * value_logits + offsets, state.kind), base, share)
        if power is not None and state.kind == "classification":
            mixed = raised(mixed, power)
        return blend_with_duplicates(mixed, queries)


def blend_with_duplicates(probabilities: Tensor, queries: Queries) -> Tensor:
    """Moves the prediction for a copy or near-copy of a stored example towards that example's label."""
    distances = queries.reading.squared_distances
    # The second term lets an exact match outweigh many near-duplicates that have another label.
    votes = (-8 * distances / ALMOST_SAME + 8 * (-((distances / _SAME) ** 2)).exp()).softmax(1)
    duplicate_weight = 0.98 * (-((distances[:, :1] / ALMOST_SAME) ** 2)).exp()
    return torch.lerp(probabilities, (votes[:, None] @ queries.values)[:, 0], duplicate_weight)


def adapt_head(
    head: Tensor,
    features: Tensor,
    targets: Tensor,
    multilabel: bool,
    rate: Tensor,
    steps: int,
    second_order: bool,
    offsets: Tensor | float = 0.0,
) -> Steps[Tensor]:
    """The inner loop (Eq. 2) on a linear head. `offsets` are added to its logits."""
    counts = targets.sum(0).clamp(min=1)

    def loss(head: Tensor) -> Tensor:
        if multilabel:
            return binary_cross_entropy_with_logits(features @ head.T + offsets, targets, reduction="sum")
        # Every label weighs the same, however few its examples.
        return cross_entropy(features @ head.T + offsets, targets / counts, reduction="sum")

    if multilabel:
        # The loss's curvature grows with a label's true and predicted positives, so its step shrinks with them.
        rate = rate / (counts + (features @ head.T + offsets).sigmoid().sum(0).detach())[:, None]
    return descend(loss, head, rate, steps, second_order)
