"""Memory writing (Appendix D): which keys a full memory keeps."""

import numpy as np
from numpy.typing import NDArray

from memiml_core.types.steps import Steps

_CANDIDATES_PER_STEP = 64


def select_slots(keys: NDArray[np.float32], capacity: int, pinned: int = 0) -> Steps[list[int]]:
    """Writes unit keys to a memory one by one, and returns the rows that it holds at the end, ascending.

    A candidate replaces the slot that most raises the diversity score, the mean angle between keys less
    the angles' variance, or is dropped if none does. The first `pinned` rows are never replaced.
    """
    if len(keys) <= capacity or pinned >= capacity:
        return list(range(min(len(keys), capacity)))
    rows, held = np.arange(capacity), keys[:capacity].copy()
    angles = _angles(held @ held.T)
    np.fill_diagonal(angles, 0)
    # Each slot's sums of angles and of squared angles make a candidate cost O(slots), not O(slots²).
    sums, squares = angles.sum(1), (angles**2).sum(1)
    for row in range(capacity, len(keys)):
        new = _angles(held @ keys[row])
        scores = _score(
            sums.sum() + 2 * (new.sum() - new - sums),
            squares.sum() + 2 * ((new**2).sum() - new**2 - squares),
            capacity,
        )
        slot = pinned + int(scores[pinned:].argmax())
        if scores[slot] > _score(sums.sum(), squares.sum(), capacity):
            new[slot] = 0
            sums += new - angles[slot]
            squares += new**2 - angles[slot] ** 2
            sums[slot], squares[slot] = new.sum(), (new**2).sum()
            angles[slot] = angles[:, slot] = new
            rows[slot], held[slot] = row, keys[row]
        if row % _CANDIDATES_PER_STEP == 0:
            yield None
    return sorted(rows.tolist())


def _angles(cosines: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.arccos(np.clip(cosines, -1, 1), dtype=np.float64)


def _score(total: NDArray[np.float64], total_of_squares: NDArray[np.float64], slots: int) -> NDArray[np.float64]:
    mean = total / slots**2
    return mean - (total_of_squares / slots**2 - mean**2)
