"""Adapted tasks in memory, and the examples of those that are being written to, bounded in bytes and in age."""

import asyncio
import ctypes
import sys
import time
from typing import NamedTuple

from cachetools import TTLCache

from memiml_app.service.working_set import WorkingSet
from memiml_app.store.base import SWEEP_SECONDS, TaskRef
from memiml_core.runtime.state import TaskState

IDLE_SECONDS = 45
"""How long an entry stays without its revision being checked. That bounds what an erasure elsewhere leaves here."""
_WRITING_SECONDS = 600
"""For this long after a write, predictions keep the task's working set in the cache too."""


class _Entry(NamedTuple):
    tag: str
    value: TaskState | WorkingSet
    nbytes: int
    since: float


class StateCache:
    """Holds one state and one working set a task, and drops the least recently used first.

    Only the event loop touches it.
    """

    def __init__(self, budget: int) -> None:
        self._entries = TTLCache[tuple[TaskRef, type], _Entry](budget, IDLE_SECONDS, getsizeof=lambda e: e.nbytes)

    @property
    def nbytes(self) -> int:
        return int(self._entries.currsize)

    def get(self, ref: TaskRef, tag: str) -> TaskState | None:
        """The state, if it is of the revision and model that `tag` names."""
        entry = self._entries.pop((ref, TaskState), None)
        if entry is None or entry.tag != tag:
            return None
        working = self._entries.get((ref, WorkingSet))
        if working and working.tag == tag and time.monotonic() < working.since + _WRITING_SECONDS:
            self._entries[ref, WorkingSet] = working
        self._entries[ref, TaskState] = entry  # Storing an entry starts its time afresh.
        assert isinstance(entry.value, TaskState)
        return entry.value

    def working_set(self, ref: TaskRef) -> WorkingSet | None:
        """It may be of any revision."""
        entry = self._entries.get((ref, WorkingSet))
        return entry.value if entry and isinstance(entry.value, WorkingSet) else None

    def put(self, ref: TaskRef, tag: str, value: TaskState | WorkingSet) -> None:
        """A working set only saves time, so it may take at most half of the budget."""
        self._entries.pop((ref, type(value)), None)
        if (nbytes := value.nbytes) <= self._entries.maxsize / (2 if isinstance(value, WorkingSet) else 1):
            self._entries[ref, type(value)] = _Entry(tag, value, nbytes, time.monotonic())

    def drop(self, ref: TaskRef) -> None:
        for kind in (TaskState, WorkingSet):
            self._entries.pop((ref, kind), None)

    async def sweep(self) -> None:
        """Frees idle states for ever. Left alone, the cache frees them only when it is next changed."""
        while True:
            before = self.nbytes
            await asyncio.sleep(SWEEP_SECONDS)
            self._entries.expire()
            if self.nbytes != before:
                await asyncio.to_thread(return_free_memory)


def return_free_memory() -> None:
    """glibc keeps what a large task's adapting has freed, which can be more than the cache's whole budget."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
