"""Finds a task's adapted state: in the cache, else in the store, else by adapting again."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from memiml_app import derived
from memiml_app.cache import StateCache
from memiml_app.catalogue import Catalogue
from memiml_app.errors import NotFoundError, StoreError
from memiml_app.scheduler import Scheduler
from memiml_app.store.base import Record, Store, TaskRef
from memiml_core.learner import Learner
from memiml_core.state import TaskState

T = TypeVar("T")


class Adapted(NamedTuple):
    record: Record
    learner: Learner[Any]
    state: TaskState


class States:
    def __init__(self, store: Store, catalogue: Catalogue, scheduler: Scheduler, cache: StateCache) -> None:
        self._store, self._catalogue, self._scheduler, self.cache = store, catalogue, scheduler, cache
        self._loading: dict[tuple[TaskRef, str], asyncio.Task[Adapted]] = {}

    async def current(self, ref: TaskRef) -> Adapted:
        """The task at one revision, no older than the store's when this was called."""
        record = self.existing(ref, await self._store.get(ref))
        learner = await self._catalogue.learner(record.kind, record.model)
        tag = derived.state_tag(learner, record)
        if state := self.cache.get(ref, tag):
            return Adapted(record, learner, state)
        if (loading := self._loading.get((ref, tag))) is None:
            loading = self._loading[ref, tag] = asyncio.create_task(self._load(ref, record, learner))
            loading.add_done_callback(lambda _: self._loading.pop((ref, tag)))
        # Requests share the loading, so one that is cancelled must not cancel it.
        return await asyncio.shield(loading)

    def existing(self, ref: TaskRef, found: T | None) -> T:
        if found is None:
            self.cache.drop(ref)
            raise NotFoundError(f"There is no task {ref.task!r}. Create it with POST /tasks/{ref.task}/support.")
        return found

    async def _load(self, ref: TaskRef, record: Record, learner: Learner[Any]) -> Adapted:
        state = await self._scheduler.submit(derived.restore(learner, record, await self._store.load_state(ref)))
        is_current = True
        if state is None:
            snapshot = self.existing(ref, await self._store.snapshot(ref))
            record = snapshot.record
            learner = await self._catalogue.learner(record.kind, record.model)
            state, blob, features = await self._scheduler.submit(derived.rebuild(learner, snapshot))
            with suppress(StoreError):  # A full store can still be predicted from.
                is_current = await self._store.save_derived(ref, record.revision, blob, features)
        if is_current:
            self.cache.put(ref, derived.state_tag(learner, record), state)
        return Adapted(record, learner, state)
