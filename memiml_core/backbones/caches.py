"""Attention's keys and values for the conversations that are being answered.

A conversation has one row of a block, and one attention call serves all the rows of a block. Within a row the prompt
is stored once, and the replies that are being written from it take turns for the slots after it.
"""

import math
import threading
import weakref
from collections.abc import Sequence

import torch
from torch import Tensor

_CPU_SLOTS, _GPU_SLOTS = 64, 512
"""A row's capacity is a multiple of this. Only rows of one capacity can share a block."""
_GPU_SHARE = 1 / 16


class Block:
    def __init__(self, store: Tensor) -> None:
        self.store = store
        """[parts, rows, slots, ...]. A causal model has a part for each layer's keys, and one for its values."""
        self.parts = store.flatten(1, 2).unbind()
        self.capacity = store.shape[2]
        self.free_rows = set(range(store.shape[1]))


class CachePool:
    """Lends rows. A row is free again once its cache is dropped, and a block goes with its last row.

    On a GPU a block takes a sixteenth of the memory. On a CPU it has one row: padding would cost more than calls do,
    and int8 layers would magnify the rounding by which padding changes attention's result.
    """

    def __init__(
        self, parts: int, shape: Sequence[int], dtype: torch.dtype, device: torch.device, block_bytes: int | None = None
    ) -> None:
        self._parts, self._shape, self._dtype, self._device = parts, shape, dtype, device
        self.slot_bytes = parts * math.prod(shape) * dtype.itemsize
        if block_bytes is None and device.type == "cuda":
            block_bytes = int(_GPU_SHARE * torch.cuda.get_device_properties(device).total_memory)
        self._block_bytes = block_bytes or 0
        self._blocks: list[weakref.ref[Block]] = []
        self._lock = threading.Lock()

    def lend(self, slots: int) -> tuple[Block, int]:
        """A row of at least so many slots. It is zeroed, since attention multiplies even masked values by 0."""
        unit = _GPU_SLOTS if self._block_bytes else _CPU_SLOTS
        capacity = -(-slots // unit) * unit
        with self._lock:
            blocks = [block for reference in self._blocks if (block := reference())]
            block = next((block for block in blocks if block.free_rows and block.capacity == capacity), None)
            if block is None:
                rows = max(1, self._block_bytes // (capacity * self.slot_bytes))
                shape = (self._parts, rows, capacity, *self._shape)
                blocks.append(block := Block(torch.empty(shape, dtype=self._dtype, device=self._device)))
            self._blocks = list(map(weakref.ref, blocks))
            block.free_rows.remove(row := min(block.free_rows.copy()))  # Another thread may be freeing one.
        block.store[:, row] = 0
        return block, row


class Cache:
    """One conversation's row. Each reply to its prompt has a lane."""

    def __init__(self, pool: CachePool, slots: int) -> None:
        self._pool = pool
        self.lanes = 1
        self.shared = 0
        """How many of the first positions all lanes have in common."""
        self._borrow(slots)

    @property
    def store(self) -> Tensor:
        """[parts, slots, ...]"""
        return self.block.store[:, self.row]

    def branch(self, shared: int, lanes: int) -> None:
        """Starts so many replies after the first `shared` positions, in place of any earlier ones."""
        self.shared, self.lanes = shared, lanes

    def slots(self, start: int, stop: int, lane: int = 0) -> list[int]:
        """Where a lane's positions from `start` to `stop` are stored."""
        shared, lanes = self.shared, self.lanes
        return [p if p < shared else shared + (p - shared) * lanes + lane for p in range(start, stop)]

    def reserve(self, stop: int) -> None:
        """Makes room for every lane's positions before `stop`, which may mean moving to a longer row."""
        if (needed := self._end(stop)) > self.block.capacity:
            old, give_back = self.store, self._give_back
            self._borrow(needed + 16 * self.lanes)
            self.store[:, : old.shape[1]] = old
            give_back()

    def continue_from(self, parents: Sequence[int], stop: int) -> None:
        """Makes each of the first lanes a copy of the lane that `parents` gives for it, up to position `stop`."""
        replies = self.store[:, self.shared : self._end(stop)].unflatten(1, (-1, self.lanes))
        replies[:, :, : len(parents)] = replies[:, :, list(parents)]

    def keep_first_lane(self, stop: int) -> None:
        """Drops the others, and moves its positions before `stop` together."""
        self.store[:, self.shared : stop] = self.store[:, self.slots(self.shared, stop)]
        self.lanes = 1

    def _end(self, stop: int) -> int:
        return min(stop, self.shared) + max(0, stop - self.shared) * self.lanes

    def _borrow(self, slots: int) -> None:
        self.block, self.row = self._pool.lend(slots)
        self._give_back = weakref.finalize(self, self.block.free_rows.add, self.row)
