"""Finds a task's adapted state: in the cache, else in the store, else by adapting again."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from memiml_app.errors import NotFoundError, StoreError
from memiml_app.service import derived
from memiml_app.service.cache import StateCache
from memiml_app.service.catalogue import Catalogue
from memiml_app.service.changes import edits
from memiml_app.service.scheduler import ADMITTED, Scheduler
from memiml_app.service.working_set import WorkingSet
from memiml_app.store.base import Change, Record, Snapshot, Store, TaskRef
from memiml_app.store.large_reads import LargeReads
from memiml_app.telemetry.metrics import Metrics
from memiml_core.runtime.learner import Features, Learner
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Example
from memiml_core.types.labels import clean_label, merged_spellings

T = TypeVar("T")

FEW_EXAMPLES = 32
"""A task with fewer is read again after each write, which costs less than keeping its working set would."""
LARGE_STATE_BYTES, QUIET_SECONDS = 2**20, 5
"""A larger state that a write has changed is saved only once the task has had no write for this long."""


class Adapted(NamedTuple):
    record: Record
    learner: Learner[Any]
    state: TaskState


@dataclass(eq=False)
class _Loading:
    """One task's state on its way to the callers who wait for it."""

    ticket: int
    """Of the caller who read `record`. It is new enough for every caller who came before."""
    record: Record
    learner: Learner[Any]
    work: asyncio.Task[Adapted] = field(init=False)
    has_started: bool = False
    written: str | None = None
    """The revision that this replica has written since, if any."""
    waiting: int = 0


class States:
    def __init__(
        self, store: Store, catalogue: Catalogue, scheduler: Scheduler, cache: StateCache, metrics: Metrics
    ) -> None:
        self._store, self._catalogue, self._scheduler, self.cache = store, catalogue, scheduler, cache
        self._metrics, self.reads = metrics, LargeReads(store)
        self._loading: dict[TaskRef, _Loading] = {}
        self._saving: dict[TaskRef, asyncio.Task[None]] = {}
        self._tickets = itertools.count()
        metrics.cache_bytes.set_function(lambda: cache.nbytes)

    async def current(self, ref: TaskRef) -> Adapted:
        """The task at one revision, no older than the store's when this was called."""
        ticket, record = next(self._tickets), self.existing(ref, await self._store.get(ref))
        learner = await self._catalogue.learner(record)
        if state := self.cache.get(ref, derived.state_tag(learner, record)):
            self._metrics.cache_hits.inc()
            return Adapted(record, learner, state)
        self._metrics.cache_misses.inc()
        loading = self._join(ref, _Loading(ticket, record, learner))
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
        task, submit = await self.current(ref), partial(self._scheduler.submit, ref.tenant)
        async with self._working_set(ref, task.record, purpose) as working:
            record, learner = working.record, working.learner
            examples, features = await submit(derived.encode(learner, list(working.rows.values())))
            if record.revision != task.record.revision:
                task = Adapted(record, learner, await submit(learner.learn(record.kind, examples, features), ADMITTED))
            yield task, examples, features

    def existing(self, ref: TaskRef, found: T | None) -> T:
        if found is None:
            self.forget(ref)
            raise NotFoundError(f"There is no task {ref.task!r}. Create it with POST /tasks/{ref.task}/support.")
        return found

    def forget(self, ref: TaskRef) -> None:
        """Drops all that is held of an erased task, and keeps a state that is being loaded from taking its place."""
        self._drop(ref)
        if loading := self._loading.pop(ref, None):
            self._stop_if_unwanted(ref, loading)

    def changed(self, ref: TaskRef, before: Record, change: Change) -> None:
        """Drops the task's state after a commit, and makes the same change to its working set."""
        working = self.cache.working_set(ref)
        self._drop(ref)
        if loading := self._loading.get(ref):
            loading.written = change.record.revision
        is_same_model = working and working.learner.name == self._catalogue.name(change.record)
        if working and working.record.revision == before.revision and is_same_model:
            self._keep(ref, working.after(change))

    def close(self) -> None:
        for saving in self._saving.values():
            saving.cancel()

    def _drop(self, ref: TaskRef) -> None:
        self.cache.drop(ref)
        if saving := self._saving.pop(ref, None):
            saving.cancel()

    def _join(self, ref: TaskRef, wanted: _Loading) -> _Loading:
        """A task adapts to one revision at a time. All who want later ones meanwhile share the next turn."""
        last = self._loading.get(ref)
        if last and (last.record.revision == wanted.record.revision or last.ticket > wanted.ticket):
            last.ticket = max(last.ticket, wanted.ticket)
            return last
        if last and not last.has_started:
            last.ticket, last.record, last.learner = wanted.ticket, wanted.record, wanted.learner
            last.written = None
            return last
        self._loading[ref] = wanted
        is_same_task = last and last.record.birth == wanted.record.birth
        wanted.work = asyncio.create_task(self._load(ref, wanted, last if is_same_task else None))
        if last:
            self._stop_if_unwanted(ref, last)
        return wanted

    def _stop_if_unwanted(self, ref: TaskRef, loading: _Loading) -> None:
        if not loading.waiting and self._loading.get(ref) is not loading:
            loading.work.cancel()

    async def _load(self, ref: TaskRef, loading: _Loading, after: _Loading | None) -> Adapted:
        try:
            if after:
                await asyncio.wait([after.work])
            loading.has_started = True
            task, is_current = await self._restore(ref, loading, after) or await self._adapt(ref, loading)
            if is_current and self._is_wanted(ref, loading, task.record):
                self.cache.put(ref, derived.state_tag(task.learner, task.record), task.state)
            return task
        finally:
            if self._loading.get(ref) is loading:
                del self._loading[ref]

    async def _restore(self, ref: TaskRef, loading: _Loading, after: _Loading | None) -> tuple[Adapted, bool] | None:
        """A state that is already made, by the turn before or in the store, and whether its revision still stands."""
        if after and not after.work.cancelled() and not after.work.exception():
            made = after.work.result()
            if made.record.revision == loading.record.revision:
                return made, made.record == await self._store.get(ref)
        record = loading.record = await self.upgraded(ref, loading.record)
        if blob := await self._store.load_state(ref):
            state = await self._scheduler.submit(ref.tenant, derived.restore(loading.learner, record, blob))
            return (Adapted(record, loading.learner, state), True) if state else None
        return None

    async def _adapt(self, ref: TaskRef, loading: _Loading) -> tuple[Adapted, bool]:
        async with self._working_set(ref, loading.record, "adapt") as working:
            is_update = self.cache.working_set(ref) is working
            if not is_update and self._is_wanted(ref, loading, working.record):
                self._keep(ref, working)  # Writes that come during the adapting will change it.
            with self._metrics.adaptation.time():
                state = await self._scheduler.submit(ref.tenant, derived.rebuild(working))
        task = Adapted(working.record, working.learner, state)
        is_put_off = is_update and state.nbytes > LARGE_STATE_BYTES
        is_current = await self._save(ref, working, None if is_put_off else state)
        if is_current and self._is_wanted(ref, loading, task.record):
            self._keep(ref, working)  # It has grown.
            if is_put_off:
                self._save_when_quiet(ref, task)
        return task, is_current

    def _is_wanted(self, ref: TaskRef, loading: _Loading, record: Record) -> bool:
        return self._loading.get(ref) is loading and loading.written in (None, record.revision)

    @asynccontextmanager
    async def _working_set(self, ref: TaskRef, record: Record, purpose: str) -> AsyncIterator[WorkingSet]:
        """Like `whole`, but from the cache if that has the task's present revision."""

        async def read() -> WorkingSet | Snapshot | None:
            present = self.cache.working_set(ref) and await self._store.get(ref)
            held = self.cache.working_set(ref)
            if held and present and held.record.revision == present.revision:
                return held
            return await self._store.snapshot(ref)

        self._scheduler.check_room(ref.tenant)
        async with self.reads.hold(ref, record, purpose, read) as found:
            if isinstance(found := self.existing(ref, found), Snapshot):
                found = WorkingSet.of(found.record, await self._catalogue.learner(found.record), found.examples)
            yield found

    def _keep(self, ref: TaskRef, working: WorkingSet) -> None:
        if len(working.rows) >= FEW_EXAMPLES:
            self.cache.put(ref, derived.state_tag(working.learner, working.record), working)

    async def _save(self, ref: TaskRef, working: WorkingSet, state: TaskState | None) -> bool:
        """Saves the features that the store lacks, and any state. Says whether their revision is still the task's."""
        tag, features = derived.state_tag(working.learner, working.record), derived.unsaved(working.rows)
        blob = await self._scheduler.submit(ref.tenant, derived.dump(state, tag), ADMITTED) if state else None
        with suppress(StoreError):  # A full store can still be predicted from.
            if not await self._store.save_derived(ref, working.record.revision, blob, features):
                return False
            for id, saved in features.items():
                working.rows[id].mark_saved(saved)
        return True

    def _save_when_quiet(self, ref: TaskRef, task: Adapted) -> None:
        async def save() -> None:
            await asyncio.sleep(QUIET_SECONDS)
            await self._save(ref, WorkingSet(task.record, task.learner, {}), task.state)
            if self._saving.get(ref) is asyncio.current_task():
                del self._saving[ref]

        self._saving[ref] = asyncio.create_task(save())
