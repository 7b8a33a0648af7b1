"""Gives the texts of the unlabelled pile soft labels, and says how far each label may lean on them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from memiml_core.classification.fitting.readout_gate import two_layers
from memiml_core.classification.guidance.statistics import TASK_FIGURES, weighted_mean
from memiml_core.types.steps import Steps

PILE_FIGURES = 5
_NEIGHBOURS = 8
_PAIRS_AT_ONCE = 2**21
_MOST_SEEDS = 512
_MARKED, _NAME_MARK, _SPREADING_STEPS = 3, 0.3, 14
_HALF_REACHED = 0.4
"""A text counts half if this much reaches it, where the marked texts keep 1."""
_SHARPNESS = 25.0
_EVENING = 0.3
"""How far a label that draws many texts is held back, so that it does not swallow its neighbours."""
_LEAST_WEIGHT, _MOST_WEIGHT = 16.0, 50.0
"""How many examples of a label a large pile can count for. Training's piles are small, and would set it lower."""


def pile_budget(labels: int) -> int:
    """How many unlabelled texts a task reads. More add little, and each write to the task reads them again."""
    return min(8192, max(2048, 100 * labels))


class Pile(NamedTuple):
    keys: Tensor
    """With the task's scales, [m, d]"""
    neighbours: Tensor
    """The rows of each text's nearest, itself among them, [m, N]"""
    on_subject: Tensor
    """How far each text belongs with the task's examples and names, from 0 to 1, [m]"""

    @classmethod
    def of(cls, keys: Tensor, embeddings: Tensor, examples: Tensor, names: Tensor) -> Steps["Pile"]:
        """The last three are embeddings: the pile's, the examples' and the names'."""
        points, found = normalize(keys - keys.mean(0), eps=1e-3).detach(), []
        for part in points.split(max(1, _PAIRS_AT_ONCE // len(points))):
            found.append((part @ points.T).topk(min(_NEIGHBOURS + 1, len(points))).indices)
            yield None
        neighbours = torch.cat(found)
        return cls(keys, neighbours, _on_subject(neighbours, embeddings, examples[:_MOST_SEEDS], names))

    @property
    def mean(self) -> Tensor:
        return weighted_mean(self.keys, self.on_subject)


@torch.no_grad()
def _on_subject(neighbours: Tensor, embeddings: Tensor, examples: Tensor, names: Tensor) -> Tensor:
    """Each example and name marks its nearest texts, and the marks spread from neighbour to neighbour.

    Texts on another subject are each other's neighbours, so little reaches them, however many they are.
    """
    size = len(embeddings)
    marked = (torch.cat([examples, names]) @ embeddings.T).topk(min(_MARKED, size)).indices
    worth = torch.cat([torch.ones_like(examples[:, 0]), torch.full_like(names[:, 0], _NAME_MARK)])
    marks = embeddings.new_zeros(size).index_add(0, marked.flatten(), worth.repeat_interleave(marked.shape[1]))
    rows = torch.arange(size, device=marks.device).repeat_interleave(neighbours.shape[1])
    starts, ends = torch.cat([rows, neighbours.flatten()]), torch.cat([neighbours.flatten(), rows])
    reached, links = marks, starts.bincount()
    for _ in range(_SPREADING_STEPS):
        reached = torch.zeros_like(marks).index_add(0, starts, reached[ends]) / links
    odds = (reached / (_HALF_REACHED * weighted_mean(reached, marks) + 1e-12)) ** 4
    # A name such as "positive" says little about the subject, so without examples no text is ruled out.
    return 1 - 1 / (1 + odds) * (1 - 0.5 / (1 + len(examples)) ** 2)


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
        self.relevance_gate = two_layers(TASK_FIGURES + 2, 16, 1)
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
            shares = weighted_mean((_SHARPNESS * scores).softmax(1), pile.on_subject) + 0.01 / ways
            soft = (_SHARPNESS * scores - _EVENING * shares.log()).softmax(1)
        fit = [4 * (soft * x).sum(1, keepdim=True) / soft.sum(1, keepdim=True).clamp(min=1) for x in (scores, behind)]
        inputs = torch.cat([task.expand(len(scores), -1), *fit], dim=1)
        memberships = soft * pile.on_subject[:, None] * (self.relevance_gate(inputs) + 1 + fit[1]).sigmoid()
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
