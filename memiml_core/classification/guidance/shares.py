"""How common each label is, by the task's own examples and pile."""

import torch
from torch import Tensor

from memiml_core.classification.fitting.support import Support
from memiml_core.classification.guidance.pile import Pile

_PRIOR_COUNT = 20
"""Each label starts with this many texts, so that a few examples say little about shares."""


@torch.no_grad()
def log_shares(support: Support, pile_logits: Tensor, pile: Pile | None) -> Tensor:
    """The log of each label's share, less their mean, [labels]."""
    counts = support.targets.sum(0) + _PRIOR_COUNT
    if pile:
        counts = counts + pile.on_subject @ pile_logits.softmax(1)
    return counts.log() - counts.log().mean()
