"""What a support set says about its own task: how hard it is, and how near its texts lie to each other."""

import math

import torch
from torch import Tensor

DIFFICULTY_SIZE = 8
_MAX_SAMPLED_POINTS = 512


def leave_one_out_cosines(points: Tensor, targets: Tensor) -> Tensor:
    """Each point's cosine with each class mean, the point itself left out, [n, labels]."""
    sums = targets.T @ points
    dots = points @ sums.T
    squared_norms = sums.square().sum(1) - targets * (2 * dots - points.square().sum(1, keepdim=True))
    return (dots - targets * points.square().sum(1, keepdim=True)) / squared_norms.clamp(min=1e-2).sqrt()


def agreement(cosines: Tensor, targets: Tensor) -> Tensor:
    """The mean probability that leave-one-out cosines give to the right labels."""
    return ((10 * cosines).softmax(1) * targets).sum() / targets.sum().clamp(min=1)


def task_shape(targets: Tensor, multilabel: bool) -> Tensor:
    """Log ways, log shots and whether it is multi-label. Sizes are capped at 150, the most that training sees."""
    counts = targets.sum(0)
    ways, shots = (math.log(min(size, 150)) / 2 for size in (len(counts), counts.mean().item()))
    return targets.new_tensor([ways, shots, float(multilabel)])


def difficulty(points: Tensor, targets: Tensor, errors: Tensor, multilabel: bool) -> Tensor:
    """Statistics of a support set, each scaled to about 1. θ's gate sets its confidence and β from them."""
    similarity, rows = (points[:_MAX_SAMPLED_POINTS] @ points.T).fill_diagonal_(-1).max(1)
    neighbours_agree = (targets[: len(rows)] * targets[rows]).sum() / targets[: len(rows)].sum().clamp(min=1)
    cosines = leave_one_out_cosines(points, targets)
    true_class_cosine = (cosines * targets).sum() / targets.sum().clamp(min=1)
    measured = [neighbours_agree, agreement(cosines, targets), true_class_cosine, similarity.mean(), errors.mean()]
    return torch.cat([2 * torch.stack(measured), task_shape(targets, multilabel)])
