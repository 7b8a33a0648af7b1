"""Memory writing (Appendix D): which keys a full memory keeps."""

import numpy as np
import torch
from torch import Tensor

from memiml_core.types.steps import Steps

_CANDIDATES_PER_STEP = 128


def select_slots(keys: Tensor, capacity: int, pinned: int = 0) -> Steps[list[int]]:
    """Writes unit keys to a memory one by one, and returns the rows that it holds at the end, ascending.

    A candidate replaces the slot that most raises the diversity score, the mean angle between keys less
    the angles' variance, or is dropped if none does. The first `pinned` rows are never replaced.

    Products are torch's, as NumPy's would start threads that fight torch's for the cores. The many small sums are
    NumPy's, whose calls cost less.
    """
    if len(keys) <= capacity or pinned >= capacity:
        return list(range(min(len(keys), capacity)))
    keys, rows, pairs = keys.detach(), np.arange(capacity), capacity**2
    angles = _angles(keys[:capacity], keys[:capacity]).fill_diagonal_(0).numpy()
    # Each slot's sums of angles and of squared angles make a candidate cost O(slots), not O(slots²).
    sums, squares = angles.sum(1, dtype=float), np.einsum("ij,ij->i", angles, angles, dtype=float)
    for start in range(capacity, len(keys), _CANDIDATES_PER_STEP):
        yield None
        block = keys[start : start + _CANDIDATES_PER_STEP]
        to_slots = _angles(block, keys[torch.from_numpy(rows)]).double().numpy()
        to_block, mean = _angles(block, block).numpy(), sums.sum() / pairs
        for number, new in enumerate(to_slots):
            # The change in each slot's two sums, were the candidate to take its place.
            new_squares = new * new
            more, more_squares = new.sum() - new - sums, new_squares.sum() - new_squares - squares
            # The score is mean + mean² - the mean square. This is its change, times half the number of pairs.
            gains = more * (1 + 2 * mean + 2 / pairs * more) - more_squares
            slot = pinned + int(gains[pinned:].argmax())
            if gains[slot] > 0:
                old, new[slot], new_squares[slot] = angles[slot].astype(float), 0, 0
                sums += new - old
                squares += new_squares - old * old
                sums[slot], squares[slot] = new.sum(), new_squares.sum()
                angles[slot] = new
                angles[:, slot] = new
                to_slots[number + 1 :, slot] = to_block[number, number + 1 :]
                rows[slot], mean = start + number, sums.sum() / pairs
    return sorted(rows.tolist())


def _angles(keys: Tensor, others: Tensor) -> Tensor:
    return (keys @ others.T).clamp_(-1, 1).arccos_().cpu()
