"""Every change to a task. Each is planned against one revision, and committed only if that still stands."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from memiml_app.errors import NotFoundError, TooLargeError
from memiml_app.service import derived
from memiml_app.service.catalogue import Catalogue
from memiml_app.service.changes import edits
from memiml_app.service.changes.batches import Batch, prepare
from memiml_app.service.changes.conditions import UNCONDITIONAL, Expected
from memiml_app.service.changes.planner import Plan, Planner
from memiml_app.service.changes.tally import emptied
from memiml_app.service.scheduler import Scheduler
from memiml_app.service.states import States
from memiml_app.store.base import Change, Record, Store, Stored, TaskRef
from memiml_core.types.errors import InvalidInputError, MemimlError, TaskConflictError
from memiml_core.types.examples import Example, Kind
from memiml_core.types.labels import Spellings
from memiml_core.types.support_sets import kind_of

_ADAPTING_SECONDS = 60


class Taught(NamedTuple):
    record: Record
    ids: list[str]
    new_ids: list[str]
    replaced: int
    removed: int
    unreadable: list[str]


class Teaching:
    """Where a method takes `seen`, that is the task as it was when the request began."""

    def __init__(
        self, store: Store, catalogue: Catalogue, scheduler: Scheduler, states: States, max_tasks: int
    ) -> None:
        self._store, self._catalogue, self._scheduler, self._states = store, catalogue, scheduler, states
        self._planner = Planner(store, scheduler, states.reads, states.cache)
        self._max_tasks, self._room = max_tasks, Counter[str]()
        self._turns: WeakValueDictionary[TaskRef, asyncio.Lock] = WeakValueDictionary()

    async def teach(
        self,
        ref: TaskRef,
        rows: Sequence[Example],
        seen: Record | None,
        *,
        expected: Expected = UNCONDITIONAL,
        remove: Collection[str] = (),
        whole: bool = False,
        voice: str | None = None,
        adapt: bool = True,
    ) -> Taught:
        """Adds `rows` and erases the ids in `remove`, in one commit. With `whole`, the task keeps nothing else."""
        batch = await self._scheduler.submit(ref.tenant, prepare(rows, stamp=True))

        async def planning(found: Record | None) -> Plan:
            record = found or (Record(kind=kind_of(rows)) if rows else self._states.existing(ref, found))
            kind = kind_of(rows, record.kind) if rows else record.kind
            if whole and found:
                record = await self._configured(emptied(found), {"kind": kind})
                return await self._planner.replacing(ref, found, record, batch)
            planned = await self._editing(ref, record, kind, batch, remove)
            expected.check_examples(planned.held)
            return planned

        # Encoding is the slow part, so it comes before the task's turn, and after every check.
        expected.check(ref, seen)
        planned, stray, features = await planning(seen), list[int](), dict[str, bytes]()
        if rows:
            learner = await self._catalogue.learner(planned.change.record)
            steps = derived.check_and_encode(learner, rows, planned.change.put, bool(planned.change.record.model))
            stray, features = await self._scheduler.submit(ref.tenant, steps)

        async def plan(found: Record | None) -> Change:
            nonlocal planned
            if found != seen:
                planned = await planning(found)
            put = {id: Stored(row.example, features.get(id, row.features)) for id, row in planned.change.put.items()}
            record = planned.change.record.written(False, **({"voice": voice} if voice else {}))
            return Change(record, put, planned.change.delete)

        record = await self._write(ref, plan, seen, expected, adapt)
        new_ids = [id for id in planned.change.put if id not in planned.held]
        replaced, removed = len(batch.examples) - len(new_ids), len(planned.change.delete)
        return Taught(record, batch.ids, new_ids, replaced, removed, [batch.ids[row] for row in stray])

    async def load(
        self,
        ref: TaskRef,
        fields: Mapping[str, Any],
        rows: Sequence[Example],
        whole: bool,
        seen: Record | None,
        expected: Expected = UNCONDITIONAL,
        remove: Collection[str] = (),
        adapt: bool = True,
    ) -> Record:
        """Stores exported examples as they are, in one commit. With `whole`, they and `fields` replace the task's.

        No model judges them: a task was free to come to hold them, whatever their language.
        """
        kind = fields["kind"]
        if rows and kind_of(rows, kind) != kind:
            raise InvalidInputError(f"kind: these are {kind_of(rows)} examples.")
        batch = await self._scheduler.submit(ref.tenant, prepare(rows, stamp=False))

        async def plan(found: Record | None) -> Change:
            if found and not whole:
                # The task keeps its settings. An empty one takes those that the export has.
                given = {} if found.total else {name: value for name, value in fields.items() if value is not None}
                return (await self._editing(ref, await self._configured(found, given), kind, batch, remove)).change
            record = await self._configured(emptied(found or Record(kind=kind)), {"voice": None, **fields})
            if not found:
                return (await self._editing(ref, record, kind, batch)).change
            return (await self._planner.replacing(ref, found, record, batch)).change

        return await self._write(ref, plan, seen, expected, adapt)

    async def forget(self, ref: TaskRef, ids: Collection[str], expected: Expected = UNCONDITIONAL) -> Record:
        """Erases all of these examples, or none if one is missing."""

        async def plan(found: Record | None) -> Change:
            change, held = await self._planner.editing(ref, self._states.existing(ref, found), Batch.empty(), ids)
            if missing := [id for id in ids if id not in held]:
                raise no_such_example(ref, missing[0])
            return change

        return await self._write(ref, plan, expected=expected)

    async def relabel(
        self, ref: TaskRef, old: str, new: str, expected: Expected = UNCONDITIONAL, adapt: bool = True
    ) -> Record:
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
                return await self._scheduler.submit(ref.tenant, edits.renaming(snapshot, {old: new}))

        return await self._write(ref, plan, expected=expected, adapt=adapt)

    async def configure(self, ref: TaskRef, fields: Mapping[str, Any], expected: Expected = UNCONDITIONAL) -> Record:
        """Sets any of `kind`, `model`, `ttl_seconds` and `voice`, making the task if need be."""

        async def plan(found: Record | None) -> Change:
            if found is None and "kind" not in fields:
                raise InvalidInputError("kind: a new task needs one: classification, multilabel or dialogue.")
            return Change(await self._configured(found or Record(kind=fields["kind"]), fields))

        return await self._write(ref, plan, await self._states.record(ref), expected)

    async def erase(self, ref: TaskRef, expected: Expected = UNCONDITIONAL) -> None:
        if not await self._store.delete(ref, expected.revision):
            expected.check(ref, await self._store.get(ref))
            self._states.existing(ref, None)
        self._states.forget(ref)

    def turn(self, ref: TaskRef) -> asyncio.Lock:
        return self._turns.setdefault(ref, asyncio.Lock())

    async def _editing(
        self, ref: TaskRef, record: Record, kind: Kind, batch: Batch, remove: Collection[str] = ()
    ) -> Plan:
        if record.kind != kind:
            cure = f'First PUT it with {{"kind": "{kind}"}}.' if record.can_become(kind) else "Use another id."
            raise TaskConflictError(
                f"The task {ref.task!r} is a {record.kind} task, and these are {kind} examples. {cure}"
            )
        return await self._planner.editing(ref, record, batch, remove)

    async def _configured(self, record: Record, fields: Mapping[str, Any]) -> Record:
        kind, model = fields.get("kind", record.kind), fields.get("model", record.model)
        if not record.can_become(kind):
            raise TaskConflictError(f"kind: the task holds {record.kind} examples. Delete it, or use another id.")
        changed = (kind, model) != (record.kind, record.model)
        if changed and model is not None and model not in (offered := self._catalogue.serving(kind)):
            raise InvalidInputError(f"model: for a {kind} task choose one of {offered}, or null for the default.")
        record = record.written(changed, **fields)
        if changed:
            await self._catalogue.learner(record)  # A model that fails to load must change nothing.
        return record

    async def _write(
        self,
        ref: TaskRef,
        plan: Callable[[Record | None], Awaitable[Change]],
        seen: Record | None = None,
        expected: Expected = UNCONDITIONAL,
        adapt: bool = True,
    ) -> Record:
        """Writers here take turns; a write by another replica means planning again.

        A write that has `seen` a task applies to that one only, so that it cannot bring back one that has since gone.
        """
        async with self.turn(ref):
            while True:
                expected.check(ref, found := await self._states.record(ref))
                if seen and (not found or found.birth != seen.birth):
                    raise TaskConflictError(
                        f"The task {ref.task!r} was erased or expired during this request, so nothing was stored. "
                        "To start it afresh, set any model and expiry, and send the request again."
                    )
                change = await plan(found)
                if found is None:
                    await self._claim_room(ref.tenant)
                elif found.lacks_language_count and change.record.revision != found.revision:
                    change = await self._planner.with_languages_counted(ref, change)
                if await self._store.commit(ref, found, change):
                    break
            if found and found.revision != change.record.revision:
                self._states.changed(ref, found, change)
        # Adapting now makes the next prediction quick. The write stands even if this fails, or goes on without us.
        if adapt:
            with suppress(MemimlError, TimeoutError):
                await asyncio.wait_for(self._states.current(ref), _ADAPTING_SECONDS)
        return change.record

    async def _claim_room(self, tenant: str) -> None:
        """Counting a tenant's tasks is slow. After a count, a 64th of the room left is given out without another."""
        if self._room[tenant] <= 0:
            if (room := self._max_tasks - await self._store.count(tenant)) <= 0:
                raise TooLargeError(f"A tenant has at most {self._max_tasks:,} tasks. Delete some first.")
            self._room[tenant] = 1 + room // 64
        self._room[tenant] -= 1


def no_such_example(ref: TaskRef, id: str) -> NotFoundError:
    return NotFoundError(f"The task has no example {id!r}. GET /tasks/{ref.task}/support lists them.")
