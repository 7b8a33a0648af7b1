"""Finds a task's adapted state: in the cache, else in the store, else by adapting again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from memiml_app.errors import NotFoundError, StoreError
from memiml_app.service import derived
from memiml_app.service.cache import StateCache
from memiml_app.service.catalogue import Catalogue
from memiml_app.service.changes import edits
from memiml_app.service.scheduler import ADMITTED, Scheduler
from memiml_app.store.base import Change, Record, Snapshot, Store, TaskRef
from memiml_app.store.large_reads import LargeReads
from memiml_app.telemetry.metrics import Metrics
from memiml_core.runtime.learner import Features, Learner
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Example
from memiml_core.types.labels import clean_label, merged_spellings

T = TypeVar("T")


class Adapted(NamedTuple):
    record: Record
    learner: Learner[Any]
    state: TaskState


@dataclass(eq=False)
class _Loading:
    tag: str
    work: asyncio.Task[Adapted]
    waiting: int = 0


class States:
    def __init__(
        self, store: Store, catalogue: Catalogue, scheduler: Scheduler, cache: StateCache, metrics: Metrics
    ) -> None:
        self._store, self._catalogue, self._scheduler, self.cache = store, catalogue, scheduler, cache
        self._metrics, self.reads = metrics, LargeReads(store)
        self._loading: dict[TaskRef, _Loading] = {}
        metrics.cache_bytes.set_function(lambda: cache.nbytes)

    async def current(self, ref: TaskRef) -> Adapted:
        """The task at one revision, no older than the store's when this was called."""
        record = self.existing(ref, await self._store.get(ref))
        learner = await self._catalogue.learner(record)
        tag = derived.state_tag(learner, record)
        if state := self.cache.get(ref, tag):
            self._metrics.cache_hits.inc()
            return Adapted(record, learner, state)
        self._metrics.cache_misses.inc()
        if (loading := self._loading.get(ref)) is None or loading.tag != tag:
            self.forget(ref)
            loading = self._loading[ref] = _Loading(tag, asyncio.create_task(self._load(ref, record, learner)))
        loading.waiting += 1
        try:
            # Requests share the loading, so one that is cancelled must not cancel it.
            return await asyncio.shield(loading.work)
        finally:
            loading.waiting -= 1
            self._stop_if_unwanted(ref, loading)

    async def record(self, ref: TaskRef) -> Record | None:
        found = await self._store.get(ref)
        return found and await self.upgraded(ref, found)

    async def upgraded(self, ref: TaskRef, record: Record) -> Record:
        """Merges the labels that an older version kept apart, though they differ only invisibly."""
        if (joined := "".join(record.labels)).isascii() and joined.isprintable():
            return record
        names = merged_spellings(record.labels)
        if all(old == new for old, new in names.items()):
            return record
        with suppress(StoreError, NotFoundError):  # A full store can still be read.
            async with self.whole(ref, record, "upgrade") as snapshot:
                names = {clean_label(old): new for old, new in merged_spellings(snapshot.record.labels).items()}
                change = await self._scheduler.submit(ref.tenant, edits.renaming(snapshot, names), ADMITTED)
                merged = change.record.model_copy(update={"expires_at": snapshot.record.expires_at})
                await self._store.commit(ref, snapshot.record, Change(merged, change.put, change.delete))
            return await self.record(ref) or record
        return record

    @asynccontextmanager
    async def whole(self, ref: TaskRef, record: Record, purpose: str) -> AsyncIterator[Snapshot]:
        """A snapshot. It is read only if the queue has room, and a large task waits for its turn."""
        self._scheduler.check_room(ref.tenant)
        async with self.reads.hold(ref, record, purpose, partial(self._store.snapshot, ref)) as snapshot:
            yield self.existing(ref, snapshot)

    @asynccontextmanager
    async def in_full(
        self, ref: TaskRef, record: Record, purpose: str
    ) -> AsyncIterator[tuple[Adapted, list[Example], list[Features]]]:
        """A task's state, with the examples and features of that same revision."""
        task = await self.current(ref)
        async with self.whole(ref, record, purpose) as snapshot:
            learner = await self._catalogue.learner(record := snapshot.record)
            submit = partial(self._scheduler.submit, ref.tenant)
            examples, features, _ = await submit(derived.encode(learner, snapshot.examples))
            if record.revision != task.record.revision:
                task = Adapted(record, learner, await submit(learner.learn(record.kind, examples, features), ADMITTED))
            yield task, examples, features

    def existing(self, ref: TaskRef, found: T | None) -> T:
        if found is None:
            self.forget(ref)
            raise NotFoundError(f"There is no task {ref.task!r}. Create it with POST /tasks/{ref.task}/support.")
        return found

    def forget(self, ref: TaskRef) -> None:
        """Drops the task's state, and keeps one that is being loaded from taking its place."""
        self.cache.drop(ref)
        if loading := self._loading.pop(ref, None):
            self._stop_if_unwanted(ref, loading)

    def _stop_if_unwanted(self, ref: TaskRef, loading: _Loading) -> None:
        if not loading.waiting and self._loading.get(ref) is not loading:
            loading.work.cancel()

    async def _load(self, ref: TaskRef, record: Record, learner: Learner[Any]) -> Adapted:
        try:
            record = await self.upgraded(ref, record)
            blob, is_current = await self._store.load_state(ref), True
            state = await self._scheduler.submit(ref.tenant, derived.restore(learner, record, blob)) if blob else None
            if state is None:
                async with self.whole(ref, record, "adapt") as snapshot:
                    record = snapshot.record
                    learner = await self._catalogue.learner(record)
                    with self._metrics.adaptation.time():
                        steps = derived.rebuild(learner, snapshot)
                        state, blob, features = await self._scheduler.submit(ref.tenant, steps)
                with suppress(StoreError):  # A full store can still be predicted from.
                    is_current = await self._store.save_derived(ref, record.revision, blob, features)
        finally:
            if is_wanted := ref in self._loading and self._loading[ref].work is asyncio.current_task():
                del self._loading[ref]
        if is_current and is_wanted:
            self.cache.put(ref, derived.state_tag(learner, record), state)
        return Adapted(record, learner, state)
