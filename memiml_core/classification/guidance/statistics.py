"""What a task's examples and names say about each other. θ's gates read these figures, each scaled to about 1."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.difficulty import leave_one_out_cosines
from memiml_core.classification.fitting.support import Support, class_means

LABEL_FIGURES = 7
TASK_FIGURES = LABEL_FIGURES + 3 * 3 + 10
_SAMPLED_TEXTS = 256


class Statistics(NamedTuple):
    task: Tensor
    """[TASK_FIGURES]"""
    labels: Tensor
    """[labels, LABEL_FIGURES]"""


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over the first dimension. It is 0 if all the weights are."""
    return weights @ values / weights.sum().clamp(min=1e-6)


def statistics_of(support: Support, width: int, sentiments: Tensor, name_sentiments: Tensor) -> Statistics:
    """The last two are the coordinates of the examples and the names on the sentiment axis."""
    keys, targets, names = support.keys, support.targets, support.names
    counts, named = targets.sum(0), names.present
    taught = (counts > 0).to(keys)
    both, means = taught * named, class_means(keys, targets)
    parts = slice(width), slice(width, None)
    by_part = [_name_agreement(means[:, part], names.keys[:, part], both) for part in parts]
    texts = normalize(torch.cat([keys[:_SAMPLED_TEXTS], support.pile[:_SAMPLED_TEXTS]])[:, :width])
    nearness = (normalize(names.keys[:, :width]) @ texts.T).amax(1) if len(texts) else torch.zeros_like(counts)
    shots = counts.clamp(max=100).log1p() / 2
    labels = torch.stack([*by_part[0], by_part[1][0], 3 * nearness * named, shots, named, names.described], dim=1)

    def spread(deviations: Tensor, weights: Tensor) -> Tensor:
        by_kind = deviations.square().split([width, keys.shape[1] - width, 1], dim=1)
        variances = weighted_mean(torch.stack([squares.sum(1) for squares in by_kind], dim=1), weights)
        return ((variances + 0.01).log() - math.log(0.01)) / 3

    repeated = targets @ (counts > 1).to(keys)
    of_texts, of_names = torch.cat([keys, sentiments], dim=1), torch.cat([names.keys, name_sentiments], dim=1)
    of_labels = class_means(of_texts, targets)
    spreads = [
        spread(of_labels - weighted_mean(of_labels, taught), taught),
        spread(of_texts - targets @ of_labels / targets.sum(1, keepdim=True).clamp(min=1), repeated),
        spread(of_names - weighted_mean(of_names, named), named),
    ]
    separations = [_separation(keys[:, part], targets, repeated) for part in parts]
    pile, ways = len(support.pile), len(counts)
    shape = [
        math.log(min(ways, 100)) / 2,
        1 / ways,
        float(support.kind == "multilabel"),
        pile / (pile + 100),
        pile / (pile + 10 * ways),
        len(keys) / (len(keys) + 10),
    ]
    shares = [taught.mean(), (counts > 1).to(keys).mean()]
    task = torch.cat([labels.mean(0), *spreads, torch.stack(separations + shares), keys.new_tensor(shape)])
    return Statistics(task, labels)


def _name_agreement(means: Tensor, names: Tensor, both: Tensor) -> tuple[Tensor, Tensor]:
    """For each label with both: the cosine of its name with its examples, and that less its nearest rival's."""
    means, names = (normalize(x - weighted_mean(x, both), eps=1e-3) * both[:, None] for x in (means, names))
    cosines = means @ names.T
    rivals = (cosines - 2 * torch.eye(len(both), device=both.device)).amax(1).clamp(min=0)
    return 3 * cosines.diagonal(), 3 * (cosines.diagonal() - rivals)


def _separation(keys: Tensor, targets: Tensor, repeated: Tensor) -> Tensor:
    """The mean probability that each example gets for its label from the class means of the others."""
    cosines = leave_one_out_cosines(normalize(keys - keys.mean(0), eps=1e-3), targets)
    return 2 * weighted_mean(((10 * cosines).softmax(1) * targets).sum(1), repeated)
