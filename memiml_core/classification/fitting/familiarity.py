"""Whether a text is of the kind that a task was taught: the basis of `abstain`.

It compares plain embeddings, not points under the task's metric. That metric subtracts what the task's texts
have in common, which is just what an out-of-scope text lacks.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.support import Support
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.memory import Memory
from memiml_core.runtime.state import TaskState

_NEAREST = 3
_MAX_SAMPLED_TEXTS = 512
_FALSE_ABSTAIN_RATE = 0.05
_HIGHEST_FLOOR = 0.55
"""Examples written from a template are far more alike than real queries, so they would set the floor too high."""
_NAME_WEIGHT = 2
_ECHO_GAP = 0.18
"""How much nearer than all the others one example must be, for a text to count as a rewording of it."""
_LEAST_TIE, _KEPT_TIE = 0.15, 0.7


class Familiarity(NamedTuple):
    levels: list[float]
    is_strange: list[bool]


def familiarity_weights(keys: KeyNetwork, support: Support, memory: Memory, guided: bool) -> dict[str, Tensor]:
    """What `familiarity_of` needs in a state."""
    embeddings, is_example = memory.columns["embeddings"].float(), memory.columns["is_example"]
    weights = {"familiarity_floor": _floor(embeddings, is_example, keys.embeddings_of(support.pile))}
    if guided:
        sums = memory.columns["values"].T.float() @ embeddings + _NAME_WEIGHT * keys.embeddings_of(support.names.keys)
        weights["label_embeddings"] = sums.half()
    return weights


def familiarity_of(state: TaskState, embeddings: Tensor) -> Familiarity:
    """The mean cosine with the nearest taught texts, rising to 1 for one of those texts itself.

    A label that has no example counts by the cosine with its name or description.
    """
    assert state.memory
    taught, is_example = state.memory.columns["embeddings"].float(), state.memory.columns["is_example"]
    cosines = embeddings @ taught.T
    nearest, rows = cosines.topk(min(_NEAREST, len(taught)))
    of_names = cosines.masked_fill(is_example, -1).amax(1)
    levels = torch.stack([nearest.mean(1), 2 * nearest[:, 0] - 1, of_names]).amax(0).clamp(max=1)
    is_strange = levels < state.weights["familiarity_floor"]
    if "label_embeddings" in state.weights and len(taught) > 1:
        # A text may borrow one example's wording and change its subject. It then loses what ties that example to
        # the rest of its label. Where the wording is what makes the label, as with sentiment, the tie holds.
        example = taught[rows[:, 0]]
        labels = state.memory.columns["values"][rows[:, 0]].float()
        rest = normalize(labels @ state.weights["label_embeddings"].float() - example, eps=0.5)
        tie, examples_tie = (embeddings * rest).sum(1), (example * rest).sum(1)
        is_echo = (nearest[:, 0] - nearest[:, 1] > _ECHO_GAP) & is_example[rows[:, 0]] & (examples_tie > _LEAST_TIE)
        is_echo &= tie < examples_tie * (nearest[:, 0] + 0.1).clamp(max=_KEPT_TIE)
        levels, is_strange = torch.where(is_echo, torch.minimum(levels, tie), levels), is_strange | is_echo
    return Familiarity(levels.tolist(), is_strange.tolist())


def _floor(embeddings: Tensor, is_example: Tensor, pile: Tensor) -> Tensor:
    """The familiarity below which a task abstains.

    Each example is compared with the others. The floor is a low quantile of the results, less a margin that
    shrinks as the task grows. With too few examples for that, the pile is compared with the names.
    """
    taught = embeddings[is_example]
    if len(taught) > 1:
        cosines = (taught[:_MAX_SAMPLED_TEXTS] @ taught.T).fill_diagonal_(-1)
        levels, margin = cosines.topk(min(_NEAREST, len(taught) - 1)).values.mean(1), 0.25 / len(taught) ** 0.5
    elif len(pile) and not is_example.all():
        levels = (pile[:_MAX_SAMPLED_TEXTS] @ embeddings.T).amax(1)
        margin = 0.25 / len(levels) ** 0.5
    else:
        return embeddings.new_zeros(())
    floor: Tensor = levels.quantile(_FALSE_ABSTAIN_RATE).clamp(max=_HIGHEST_FLOOR) - margin
    return floor
