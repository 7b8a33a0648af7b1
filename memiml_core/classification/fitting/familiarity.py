"""Whether a text is of the kind that a task was taught: the basis of `abstain`.

It compares plain embeddings, not points under the task's metric. That metric subtracts what the task's texts
have in common, which is just what an out-of-scope text lacks.
"""

from dataclasses import replace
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


class Taught(NamedTuple):
    """What familiarity is judged against, for each of B tasks. Their memories are padded to S slots."""

    embeddings: Tensor
    """[B, S, width]"""
    is_example: Tensor
    """[B, S]"""
    values: Tensor
    """[B, S, labels]"""
    is_slot: Tensor
    """False where a row only pads, [B, S]"""
    floor: Tensor
    """[B]"""
    label_embeddings: Tensor | None
    """[B, labels, width]"""


def with_familiarity(state: TaskState, keys: KeyNetwork, support: Support, guided: bool) -> TaskState:
    """Adds what `familiarity_of` needs to a state, in 32 bits so that no prediction has to convert it."""
    memory = state.memory
    assert memory
    embeddings, is_example = memory.columns["embeddings"].float(), memory.columns["is_example"]
    weights = {"familiarity_floor": _floor(embeddings, is_example, keys.embeddings_of(support.pile))}
    if guided:
        sums = memory.columns["values"].T.float() @ embeddings + _NAME_WEIGHT * keys.embeddings_of(support.names.keys)
        weights["label_embeddings"] = sums
    memory = Memory(memory.slots, memory.keys, **memory.columns | {"embeddings": embeddings})
    return replace(state, memory=memory, weights=state.weights | weights)


def familiarity_of(state: TaskState, embeddings: Tensor) -> Familiarity:
    """For one task's queries."""
    assert state.memory
    taught, is_example, values = (state.memory.columns[name][None] for name in Taught._fields[:3])
    floor, of_labels = state.weights["familiarity_floor"][None], state.weights.get("label_embeddings")
    task = Taught(taught, is_example, values, torch.ones_like(is_example), floor, of_labels)
    levels, is_strange = familiarities(task, embeddings[None])
    return Familiarity(levels[0].tolist(), is_strange[0].tolist())


def familiarities(taught: Taught, embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """The level of each of the queries [B, Q, width], and whether it is strange, [B, Q].

    The level is the mean cosine with the nearest taught texts, rising to 1 for one of those texts itself. A label that
    has no example counts by the cosine with its name or description.
    """
    cosines = (embeddings @ taught.embeddings.transpose(1, 2)).masked_fill(~taught.is_slot[:, None], -2)
    nearest, rows = cosines.topk(count := min(_NEAREST, int(cosines.shape[2])))
    first, is_real = nearest[:, :, 0], taught.is_slot[:, None, :count].float()
    of_names = cosines.masked_fill(taught.is_example[:, None], -1).amax(2)
    mean = (nearest * is_real).sum(2) / is_real.sum(2)
    levels = torch.maximum(torch.maximum(mean, 2 * first - 1), of_names).clamp(max=1)
    is_strange = levels < taught.floor[:, None]
    if taught.label_embeddings is not None and count > 1:
        # A text may borrow one example's wording and change its subject. It then loses what ties that example to
        # the rest of its label. Where the wording is what makes the label, as with sentiment, the tie holds.
        slot = torch.arange(rows.shape[0], device=rows.device)[:, None], rows[:, :, 0]
        example = taught.embeddings[slot]
        rest = normalize(taught.values[slot].float() @ taught.label_embeddings - example, dim=2, eps=0.5)
        tie, examples_tie = (embeddings * rest).sum(2), (example * rest).sum(2)
        is_echo = (first - nearest[:, :, 1] > _ECHO_GAP) & taught.is_slot[:, 1:2] & taught.is_example[slot]
        is_echo = is_echo & (examples_tie > _LEAST_TIE) & (tie < examples_tie * (first + 0.1).clamp(max=_KEPT_TIE))
        levels, is_strange = torch.where(is_echo, torch.minimum(levels, tie), levels), is_strange | is_echo
    return levels, is_strange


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
