"""Finds a task's adapted state: in the cache, else in the store, else by adapting again."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from memiml_app.errors import NotFoundError, StoreError
from memiml_app.service import derived
from memiml_app.service.cache import StateCache
from memiml_app.service.catalogue import Catalogue
from memiml_app.service.scheduler import Scheduler
from memiml_app.store.base import Record, Store, TaskRef
from memiml_app.telemetry.metrics import Metrics
from memiml_core.runtime.learner import Learner
from memiml_core.runtime.state import TaskState

T = TypeVar("T")


class Adapted(NamedTuple):
    record: Record
    learner: Learner[Any]
    state: TaskState


class States:
    def __init__(
        self, store: Store, catalogue: Catalogue, scheduler: Scheduler, cache: StateCache, metrics: Metrics
    ) -> None:
        self._store, self._catalogue, self._scheduler, self.cache = store, catalogue, scheduler, cache
        self._metrics = metrics
        self._loading: dict[TaskRef, tuple[str, asyncio.Task[Adapted]]] = {}
        metrics.cache_bytes.set_function(lambda: cache.nbytes)

    async def current(self, ref: TaskRef) -> Adapted:
        """The task at one revision, no older than the store's when this was called."""
        record = self.existing(ref, await self._store.get(ref))
        learner = await self._catalogue.learner(record.kind, record.model)
        tag = derived.state_tag(learner, record)
        if state := self.cache.get(ref, tag):
            self._metrics.cache_hits.inc()
            return Adapted(record, learner, state)
        self._metrics.cache_misses.inc()
        if ref not in self._loading or self._loading[ref][0] != tag:
            self._loading[ref] = tag, asyncio.create_task(self._load(ref, record, learner))
        # Requests share the loading, so one that is cancelled must not cancel it.
        return await asyncio.shield(self._loading[ref][1])

    def existing(self, ref: TaskRef, found: T | None) -> T:
        if found is None:
            self.forget(ref)
            raise NotFoundError(f"There is no task {ref.task!r}. Create it with POST /tasks/{ref.task}/support.")
        return found

    def forget(self, ref: TaskRef) -> None:
        """Drops the task's state, and keeps one that is being loaded from taking its place."""
        self.cache.drop(ref)
        self._loading.pop(ref, None)

    async def _load(self, ref: TaskRef, record: Record, learner: Learner[Any]) -> Adapted:
        try:
            blob, is_current = await self._store.load_state(ref), True
            state = await self._scheduler.submit(ref.tenant, derived.restore(learner, record, blob)) if blob else None
            if state is None:
                snapshot = self.existing(ref, await self._store.snapshot(ref))
                record = snapshot.record
                learner = await self._catalogue.learner(record.kind, record.model)
                with self._metrics.adaptation.time():
                    state, blob, features = await self._scheduler.submit(ref.tenant, derived.rebuild(learner, snapshot))
                with suppress(StoreError):  # A full store can still be predicted from.
                    is_current = await self._store.save_derived(ref, record.revision, blob, features)
        finally:
            if is_wanted := ref in self._loading and self._loading[ref][1] is asyncio.current_task():
                del self._loading[ref]
        if is_current and is_wanted:
            self.cache.put(ref, derived.state_tag(learner, record), state)
        return Adapted(record, learner, state)
