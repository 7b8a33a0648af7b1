"""Adapted tasks in memory, bounded in bytes."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

from memiml_app.store.base import TaskRef
from memiml_core.runtime.state import TaskState

_IDLE_SECONDS, _SWEEP_SECONDS = 600, 30


class _Entry(NamedTuple):
    tag: str
    state: TaskState
    nbytes: int
    used: float


class StateCache:
    """Holds one state a task, and drops the least recently used first. Only the event loop touches it."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._entries: OrderedDict[TaskRef, _Entry] = OrderedDict()
        self.nbytes = 0

    def get(self, ref: TaskRef, tag: str) -> TaskState | None:
        """The state, if it is of the revision and model that `tag` names."""
        entry = self._entries.get(ref)
        if entry is None or entry.tag != tag:
            self.drop(ref)
            return None
        self._entries[ref] = entry._replace(used=time.monotonic())
        self._entries.move_to_end(ref)
        return entry.state

    def put(self, ref: TaskRef, tag: str, state: TaskState) -> None:
        self.drop(ref)
        entry = _Entry(tag, state, state.nbytes, time.monotonic())
        if entry.nbytes <= self._budget:
            self._entries[ref] = entry
            self.nbytes += entry.nbytes
            while self.nbytes > self._budget:
                self.drop(next(iter(self._entries)))

    def drop(self, ref: TaskRef) -> None:
        if entry := self._entries.pop(ref, None):
            self.nbytes -= entry.nbytes

    async def sweep(self) -> None:
        """Drops idle states for ever. A task that expired, or was erased through another replica, is one."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            oldest = time.monotonic() - _IDLE_SECONDS
            for ref in [ref for ref, entry in self._entries.items() if entry.used < oldest]:
                self.drop(ref)
