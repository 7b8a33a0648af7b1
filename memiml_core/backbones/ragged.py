"""Groups of rows of different sizes, as one padded batch."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


class Ragged:
    """Converts between rows that lie one group after another, and a grid of [groups, largest group, ...].

    Either way takes one operator call, however many groups there are.
    """

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        self._sizes, self._device = np.array(sizes), device
        self._width, self._is_even = max(sizes), min(sizes) == max(sizes)

    def padded(self, rows: Tensor) -> Tensor:
        """The padding repeats other rows, so it is finite but means nothing."""
        return rows.unflatten(0, (-1, self._width)) if self._is_even else rows[self._grid]

    def packed(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1) if self._is_even else grid[self.groups, self._places]

    @cached_property
    def sizes(self) -> Tensor:
        return self._on_device(self._sizes)

    @cached_property
    def groups(self) -> Tensor:
        """The group of each row."""
        return self._on_device(np.arange(len(self._sizes)).repeat(self._sizes))

    @cached_property
    def is_padding(self) -> Tensor:
        """[groups, largest group]"""
        return torch.arange(self._width, device=self._device) >= self.sizes[:, None]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.asarray(self._sizes.cumsum() - self._sizes)

    @cached_property
    def _places(self) -> Tensor:
        return self._on_device(np.arange(self._sizes.sum()) - self._starts.repeat(self._sizes))

    @cached_property
    def _grid(self) -> Tensor:
        rows = self._on_device(self._starts)[:, None] + torch.arange(self._width, device=self._device)
        return rows.clamp(max=int(self._sizes.sum()) - 1)

    def _on_device(self, numbers: np.ndarray) -> Tensor:
        return torch.from_numpy(numbers).to(self._device)


def stacked(groups: Sequence[Tensor], padding: int | None = None) -> tuple[Tensor, Ragged]:
    """The groups as a grid, and their sizes. A `padding` value is for groups of plain numbers."""
    sizes = Ragged([len(group) for group in groups], groups[0].device)
    if len(groups) == 1:
        return groups[0][None], sizes
    grid = sizes.padded(torch.cat(list(groups)))
    return grid if padding is None else grid.masked_fill(sizes.is_padding, padding), sizes
