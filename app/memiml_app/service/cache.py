"""Adapted tasks in memory, bounded in bytes and in age."""

import asyncio
from typing import NamedTuple

from cachetools import TTLCache

from memiml_app.store.base import SWEEP_SECONDS, TaskRef
from memiml_core.runtime.state import TaskState

IDLE_SECONDS = 45
"""How long a state stays without its revision being checked. That bounds what an erasure elsewhere leaves here."""


class _Entry(NamedTuple):
    tag: str
    state: TaskState
    nbytes: int


class StateCache:
    """Holds one state a task, and drops the least recently used first. Only the event loop touches it."""

    def __init__(self, budget: int) -> None:
        self._entries = TTLCache[TaskRef, _Entry](budget, IDLE_SECONDS, getsizeof=lambda entry: entry.nbytes)

    @property
    def nbytes(self) -> int:
        return int(self._entries.currsize)

    def get(self, ref: TaskRef, tag: str) -> TaskState | None:
        """The state, if it is of the revision and model that `tag` names."""
        entry = self._entries.pop(ref, None)
        if entry is None or entry.tag != tag:
            return None
        self._entries[ref] = entry  # Starts its time afresh.
        return entry.state

    def put(self, ref: TaskRef, tag: str, state: TaskState) -> None:
        self.drop(ref)
        if (nbytes := state.nbytes) <= self._entries.maxsize:
            self._entries[ref] = _Entry(tag, state, nbytes)

    def drop(self, ref: TaskRef) -> None:
        self._entries.pop(ref, None)

    async def sweep(self) -> None:
        """Frees idle states for ever. Left alone, the cache frees them only when it is next changed."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self._entries.expire()
