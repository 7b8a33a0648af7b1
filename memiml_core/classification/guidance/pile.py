"""Gives the texts of the unlabelled pile soft labels, and says how far each label may lean on them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from memiml_core.classification.fitting.readout_gate import two_layers
from memiml_core.classification.guidance.statistics import TASK_FIGURES
from memiml_core.types.steps import Steps

PILE_FIGURES = 5
_NEIGHBOURS = 8
_PAIRS_AT_ONCE = 2**21
_ANCHORS = 512
_SHARPNESS = 25.0
_EVENING = 0.5
"""How far a label that draws many texts is held back, so that it does not swallow its neighbours."""
_LEAST_WEIGHT, _MOST_WEIGHT = 12.0, 50.0
"""How many examples of a label a large pile can count for. Training's piles are small, and would set it lower."""


def pile_budget(labels: int) -> int:
    """How many unlabelled texts a task reads. More add little, and each write to the task reads them again."""
    return min(8192, max(2048, 100 * labels))


class Pile(NamedTuple):
    keys: Tensor
    """With the task's scales, [m, d]"""
    neighbours: Tensor
    """The rows of each text's nearest others, [m, N]"""
    nearness: Tensor
    """How near each text lies to the task's examples and names, in three ways, [m, 3]"""

    @classmethod
    def of(cls, keys: Tensor, embeddings: Tensor, anchors: Tensor) -> Steps["Pile"]:
        """`anchors` are the embeddings of the names and examples."""
        points, found = normalize(keys - keys.mean(0), eps=1e-3).detach(), []
        for part in points.split(max(1, _PAIRS_AT_ONCE // len(points))):
            found.append((part @ points.T).topk(min(_NEIGHBOURS + 1, len(points))).indices)
            yield None
        neighbours = torch.cat(found)
        nearest = (embeddings @ anchors[:_ANCHORS].T).amax(1)
        around = nearest[neighbours].mean(1)
        gaps = [nearest - nearest.quantile(0.8), around - around.quantile(0.8)]
        return cls(keys, neighbours, torch.stack([2 * nearest, *(8 * gap for gap in gaps)], dim=1))


class PseudoLabels(NamedTuple):
    memberships: Tensor
    """How much each text counts for each label, [m, labels]. A text off the subject counts for none."""
    means: Tensor
    """[labels, d]"""
    weights: Tensor
    """How many examples each mean is worth, [labels]"""
    figures: Tensor
    """[PILE_FIGURES]"""


class PileReader(nn.Module):
    """One round of self-training. Its gates are meta-learned on clean, skewed and off-subject piles."""

    def __init__(self) -> None:
        super().__init__()
        self.relevance_gate = two_layers(TASK_FIGURES + 5, 16, 1)
        self.weight_gate = two_layers(TASK_FIGURES + 2 * PILE_FIGURES + 2, 32, 1)

    def forward(
        self, pile: Pile, scores: Tensor, before: Tensor, task: Tensor, trust: Tensor, progress: float, multilabel: bool
    ) -> PseudoLabels:
        """`scores` [m, labels] are on the scale of cosines. `before` are the centroids without the pile."""
        ways = scores.shape[1]
        around = nn.functional.embedding_bag(pile.neighbours, scores, mode="mean")
        # In a pile with few texts of each label, most of a text's neighbours have another.
        scores = torch.lerp(scores, around, 0.6 * len(scores) / (len(scores) + 10 * ways))
        behind = scores - scores.amax(0)
        if multilabel:
            soft = (_SHARPNESS * behind + 4).sigmoid()
        else:
            shares = (_SHARPNESS * scores).softmax(1).mean(0) + 0.01 / ways
            soft = (_SHARPNESS * scores - _EVENING * shares.log()).softmax(1)
        fit = [4 * (soft * x).sum(1, keepdim=True) / soft.sum(1, keepdim=True).clamp(min=1) for x in (scores, behind)]
        inputs = torch.cat([task.expand(len(scores), -1), pile.nearness, *fit], dim=1)
        memberships = soft * (self.relevance_gate(inputs) + 1 + pile.nearness[:, 2:] + fit[1]).sigmoid()
        mass = memberships.sum(0) + 1e-4
        means = memberships.T @ pile.keys / mass[:, None]
        figures = torch.stack(
            [
                2 * mass / (mass + 10),
                (mass * ways / mass.sum() + 0.05).log(),
                2 * (_directions(means) * _directions(before)).sum(1),
                2 * (memberships * soft).sum(0) / mass,
                4 * (memberships * scores).sum(0) / mass,
            ],
            dim=1,
        ).detach()
        overall = figures.mean(0)
        shared = torch.cat([task, overall, task.new_tensor([progress])]).expand(ways, -1)
        gate = self.weight_gate(torch.cat([shared, figures, trust[:, None]], dim=1))[:, 0]
        most = _LEAST_WEIGHT + (_MOST_WEIGHT - _LEAST_WEIGHT) * gate.sigmoid()
        return PseudoLabels(memberships, means, most * mass / (most + mass), overall)


def _directions(centroids: Tensor) -> Tensor:
    return normalize(centroids - centroids.mean(0), eps=1e-3)
