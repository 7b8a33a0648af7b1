"""Every change to a task. Each is planned against one revision, and committed only if that still stands."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from memiml_app.errors import NotFoundError, TooLargeError
from memiml_app.service import changes, derived
from memiml_app.service.catalogue import Catalogue
from memiml_app.service.scheduler import ADMITTED, Scheduler
from memiml_app.service.states import States
from memiml_app.store.base import Change, Record, Store, Stored, TaskRef
from memiml_core.types.errors import InvalidInputError, MemimlError, TaskConflictError
from memiml_core.types.examples import Example, Kind
from memiml_core.types.labels import Spellings

_ADAPTING_SECONDS = 60


class Taught(NamedTuple):
    record: Record
    added: int
    replaced: int
    ids: list[str]
    unreadable: list[str]


class Teaching:
    def __init__(
        self, store: Store, catalogue: Catalogue, scheduler: Scheduler, states: States, max_tasks: int
    ) -> None:
        self._store, self._catalogue, self._scheduler, self._states = store, catalogue, scheduler, states
        self._max_tasks, self._room = max_tasks, Counter[str]()
        self._turns: WeakValueDictionary[TaskRef, asyncio.Lock] = WeakValueDictionary()

    async def teach(self, ref: TaskRef, rows: Sequence[Example], seen: Record | None) -> Taught:
        """`seen` is the task as it was when the request began."""
        kind = rows[0].kind
        batch = await self._scheduler.submit(ref.tenant, changes.prepare(rows, stamp=True))
        # Encoding is the slow part, so it comes before the task's turn, and after every check.
        planned = await self._adding(ref, seen or Record(kind=kind), kind, batch)
        learner = await self._catalogue.learner(kind, planned.record.model)
        stray, features = await self._scheduler.submit(ref.tenant, derived.check_and_encode(learner, rows, planned.put))

        async def plan(found: Record | None) -> Change:
            change = planned if found == seen else await self._adding(ref, found or Record(kind=kind), kind, batch)
            put = {id: Stored(row.example, features.get(id, row.features)) for id, row in change.put.items()}
            return Change(change.record.written(False), put)

        before, after = await self._write(ref, plan, seen)
        added = after.total - (before.total if before else 0)
        return Taught(after, added, len(batch.examples) - added, batch.ids, [batch.ids[row] for row in stray])

    async def load(
        self, ref: TaskRef, fields: Mapping[str, Any], rows: Sequence[Example], whole: bool, seen: Record | None
    ) -> Record:
        """Stores exported examples as they are, in one commit. With `whole`, they and `fields` replace the task's.

        No model judges them: a task was free to come to hold them, whatever their language.
        """
        kind = fields["kind"]
        if rows and rows[0].kind != kind:
            raise InvalidInputError(f"kind: these are {rows[0].kind} examples.")
        batch = await self._scheduler.submit(ref.tenant, changes.prepare(rows, stamp=False))

        async def plan(found: Record | None) -> Change:
            if found and not whole:
                # The task keeps its settings. An empty one takes those that the export has.
                given = {} if found.total else {name: value for name, value in fields.items() if value is not None}
                return await self._adding(ref, await self._configured(found, given), kind, batch)
            record = await self._configured((found or Record(kind=kind)).model_copy(update={"total": 0}), fields)
            if not found:
                return await self._adding(ref, record, kind, batch)
            async with self._states.reads.hold(ref, found, "write", partial(self._store.snapshot, ref)) as old:
                steps = changes.replacing(record, batch, old.examples if old else {})
                return await self._scheduler.submit(ref.tenant, steps, ADMITTED)

        return (await self._write(ref, plan, seen))[1]

    async def forget(self, ref: TaskRef, id: str) -> Record:
        async def plan(found: Record | None) -> Change:
            record = self._states.existing(ref, found)
            if not (stored := await self._store.lookup(ref, [id])):
                raise NotFoundError(f"The task has no example {id!r}. GET /tasks/{ref.task}/support lists them.")
            return changes.removing(record, id, stored[id])

        return (await self._write(ref, plan))[1]

    async def relabel(self, ref: TaskRef, old: str, new: str) -> Record:
        async def plan(found: Record | None) -> Change:
            record = self._states.existing(ref, found)
            if record.kind == "dialogue":
                raise TaskConflictError("A dialogue task has no labels.")
            if old not in record.labels:
                raise NotFoundError(f"from: the task has no label {old!r}. GET /tasks/{ref.task} lists them.")
            spellings = Spellings()
            for label in record.labels.keys() - {old}:
                spellings.add(label, "The task")
            spellings.add(new, "`to`")
            async with self._states.whole(ref, record, "write") as snapshot:
                return await self._scheduler.submit(ref.tenant, changes.renaming(snapshot, {old: new}))

        return (await self._write(ref, plan))[1]

    async def configure(self, ref: TaskRef, fields: Mapping[str, Any]) -> Record:
        """Sets any of `kind`, `model` and `ttl_seconds`, making the task if need be."""

        async def plan(found: Record | None) -> Change:
            if found is None and "kind" not in fields:
                raise InvalidInputError("kind: a new task needs one: classification, multilabel or dialogue.")
            return Change(await self._configured(found or Record(kind=fields["kind"]), fields))

        return (await self._write(ref, plan, await self._states.record(ref)))[1]

    async def erase(self, ref: TaskRef) -> None:
        self._states.existing(ref, await self._store.delete(ref) or None)
        self._states.forget(ref)

    def turn(self, ref: TaskRef) -> asyncio.Lock:
        return self._turns.setdefault(ref, asyncio.Lock())

    async def _adding(self, ref: TaskRef, record: Record, kind: Kind, batch: changes.Batch) -> Change:
        if record.kind != kind:
            raise TaskConflictError(
                f"The task {ref.task!r} is a {record.kind} task, and these are {kind} examples. Use another id."
            )
        if not record.total:
            return await self._scheduler.submit(ref.tenant, changes.adding(record, 0, batch, {}), ADMITTED)
        lookup = partial(self._store.lookup, ref, list(batch.texts))
        async with self._states.reads.hold(ref, record, "write", lookup) as replaced:
            steps = changes.adding(record, await self._store.size(ref), batch, replaced)
            return await self._scheduler.submit(ref.tenant, steps, ADMITTED)

    async def _configured(self, record: Record, fields: Mapping[str, Any]) -> Record:
        kind, model = fields.get("kind", record.kind), fields.get("model", record.model)
        if kind != record.kind and record.total:
            raise TaskConflictError(f"kind: the task holds {record.kind} examples. Delete it, or use another id.")
        changed = (kind, model) != (record.kind, record.model)
        if changed and model is not None and model not in (offered := self._catalogue.serving(kind)):
            raise InvalidInputError(f"model: for a {kind} task choose one of {offered}, or null for the default.")
        if changed:
            await self._catalogue.learner(kind, model)  # A model that fails to load must change nothing.
        return record.written(changed, **fields)

    async def _write(
        self, ref: TaskRef, plan: Callable[[Record | None], Awaitable[Change]], seen: Record | None = None
    ) -> tuple[Record | None, Record]:
        """The record before and after. Writers here take turns; a write by another replica means planning again.

        A write that has `seen` a task applies to that one only, so that it cannot bring back one that has since gone.
        """
        async with self.turn(ref):
            while True:
                found = await self._states.record(ref)
                if seen and (not found or found.birth != seen.birth):
                    raise TaskConflictError(
                        f"The task {ref.task!r} was erased or expired during this request, so nothing was stored. "
                        "To start it afresh, set any model and expiry, and send the request again."
                    )
                change = await plan(found)
                if found is None:
                    await self._claim_room(ref.tenant)
                if await self._store.commit(ref, found, change):
                    break
        if found and found.revision != change.record.revision:
            self._states.forget(ref)
        # Adapting now makes the next prediction quick. The write stands even if this fails, or goes on without us.
        with suppress(MemimlError, TimeoutError):
            await asyncio.wait_for(self._states.current(ref), _ADAPTING_SECONDS)
        return found, change.record

    async def _claim_room(self, tenant: str) -> None:
        """Counting a tenant's tasks is slow. After a count, a 64th of the room left is given out without another."""
        if self._room[tenant] <= 0:
            if (room := self._max_tasks - await self._store.count(tenant)) <= 0:
                raise TooLargeError(f"A tenant has at most {self._max_tasks:,} tasks. Delete some first.")
            self._room[tenant] = 1 + room // 64
        self._room[tenant] -= 1
