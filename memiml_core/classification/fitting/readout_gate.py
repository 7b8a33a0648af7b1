"""How much weight a task gives to the readout, the learned features at the end of each key."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from memiml_core.classification.fitting.difficulty import agreement, leave_one_out_cosines, task_shape
from memiml_core.classification.fitting.support import class_means
from memiml_core.method.keys import KeyNetwork

_AXES = 4
_AXIS_GAIN = 4.0


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """A network whose output starts at zero."""
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), last)


class ReadoutGate(nn.Module):
    """Sentiment is the signal when reviews are sorted by stars, and noise when they are sorted by product.

    A support set shows which: the gate reads how well each part of the keys separates its labels.
    """

    def __init__(self, keys: KeyNetwork) -> None:
        super().__init__()
        self._sizes = [keys.width, keys.size - keys.width]
        self.axes = nn.Linear(keys.size, _AXES, bias=False)
        """Learns the directions, such as sentiment's, along which labels that differ need the readout."""
        self.layers = two_layers(2 * _AXES + 9, 64, 1)

    def forward(self, keys: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
        """A scale for each of a key's dimensions, [d]."""
        counts = targets.sum(0)
        columns = torch.cat([keys, _AXIS_GAIN * self.axes(keys)], dim=1)
        means = class_means(columns, targets)
        between = means.var(0, correction=0)
        within = counts @ (class_means(columns.square(), targets) - means.square()) / counts.sum()
        variances = [
            part.sum() for variance in (between, within) for part in variance.split([*self._sizes, *[1] * _AXES])
        ]
        statistics = list((torch.stack(variances) + 0.01).log() / 2 + 1)
        for part in keys.split(self._sizes, dim=1):
            cosines = leave_one_out_cosines(normalize(part - part.mean(0), eps=1e-3), targets)
            statistics.append(2 * agreement(cosines, targets))
        gain = 1.5 * self.layers(torch.cat([torch.stack(statistics), task_shape(targets, multilabel)])).sigmoid()
        return torch.cat([keys.new_ones(self._sizes[0]), gain.expand(self._sizes[1])])
