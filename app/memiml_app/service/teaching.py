"""Every change to a task. Each is planned against one revision, and committed only if that still stands."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from memiml_app import limits
from memiml_app.errors import NotFoundError, TooLargeError
from memiml_app.service import derived
from memiml_app.service.catalogue import Catalogue
from memiml_app.service.scheduler import Scheduler
from memiml_app.service.states import States
from memiml_app.store.base import Change, Record, Store, Stored, TaskRef
from memiml_core.types.errors import InvalidInputError, MemimlError, TaskConflictError
from memiml_core.types.examples import EXAMPLE, MAX_LABELS, Dialogue, Example, Labelled, fold_label, support_set


class Taught(NamedTuple):
    record: Record
    added: int
    replaced: int
    unreadable: list[str]


class Teaching:
    def __init__(
        self, store: Store, catalogue: Catalogue, scheduler: Scheduler, states: States, max_tasks: int
    ) -> None:
        self._store, self._catalogue, self._scheduler, self._states = store, catalogue, scheduler, states
        self._max_tasks, self._room = max_tasks, Counter[str]()
        self._turns: WeakValueDictionary[TaskRef, asyncio.Lock] = WeakValueDictionary()

    async def teach(self, ref: TaskRef, rows: Sequence[Example]) -> Taught:
        examples = await asyncio.to_thread(lambda: {e.identity: e for e in support_set(rows, stamp=True)})
        undated = {row.identity for row in rows if isinstance(row, Dialogue) and row.time is None}
        texts = {id: _as_json(example) for id, example in examples.items()}
        kind = rows[0].kind
        features: dict[str, bytes] = {}

        async def tally(found: Record | None) -> tuple[Record, dict[str, Stored]]:
            if found and found.kind != kind:
                raise TaskConflictError(
                    f"The task {ref.task!r} is a {found.kind} task, and these are {kind} examples. Use another id."
                )
            stored = await self._store.lookup(ref, list(examples)) if found else {}
            # A dialogue that is posted again with no time, as by a retry, was still said when it first came.
            for id in undated & stored.keys():
                if EXAMPLE.validate_json(stored[id].example).content() == examples[id].content():
                    texts[id] = stored[id].example
                else:
                    texts[id] = _as_json(examples[id])
            growth = sum(len(text.encode()) for text in texts.values()) - sum(
                len(s.example.encode()) for s in stored.values()
            )
            if found and growth > 0 and await self._store.size(ref) + growth > limits.BYTES_PER_TASK:
                raise TooLargeError(
                    f"examples: a task holds at most {limits.BYTES_PER_TASK // 2**20} MiB. Delete some."
                )
            changed = any(id not in stored or stored[id].example != text for id, text in texts.items())
            return _recount(found or Record(kind=kind), rows, examples.values(), stored.values(), changed), stored

        async def plan(found: Record | None) -> Change:
            after, present = (record, stored) if found and found == seen else await tally(found)
            return Change(after.written(False), unsaved(present))

        def unsaved(stored: Mapping[str, Stored]) -> dict[str, Stored]:
            offered = {id: Stored(text, features.get(id) or _features(stored.get(id))) for id, text in texts.items()}
            return {id: row for id, row in offered.items() if row != stored.get(id)}

        # Encoding is the slow part, so it comes before the task's turn, and after every check.
        seen = await self._store.get(ref)
        record, stored = await tally(seen)
        learner = await self._catalogue.learner(kind, record.model)
        stray = await asyncio.to_thread(learner.check, rows)
        features |= (await self._scheduler.submit(ref.tenant, derived.encode(learner, unsaved(stored)))).fresh
        before, after = await self._write(ref, plan)
        added = after.total - (before.total if before else 0)
        return Taught(after, added, len(examples) - added, [rows[row].identity for row in stray])

    async def forget(self, ref: TaskRef, id: str) -> Record:
        async def plan(found: Record | None) -> Change:
            record = self._states.existing(ref, found)
            if not (stored := await self._store.lookup(ref, [id])):
                raise NotFoundError(f"The task has no example {id!r}. GET /tasks/{ref.task}/support lists them.")
            return Change(_recount(record, [], [], stored.values(), changed=True), delete=[id])

        return (await self._write(ref, plan))[1]

    async def relabel(self, ref: TaskRef, old: str, new: str) -> Record:
        async def plan(found: Record | None) -> Change:
            record = self._states.existing(ref, found)
            if record.kind == "dialogue":
                raise TaskConflictError("A dialogue task has no labels.")
            if old not in record.labels:
                raise NotFoundError(f"from: the task has no label {old!r}. GET /tasks/{ref.task} lists them.")
            if twin := next(
                (x for x in record.labels if x not in (old, new) and fold_label(x) == fold_label(new)), None
            ):
                raise InvalidInputError(f"to: the task spells this label {twin!r}. Use that to merge into it.")
            stored = self._states.existing(ref, await self._store.snapshot(ref)).examples
            renamed = await asyncio.to_thread(_renamed, stored, old, new)
            record = _recount(record, [], renamed.values(), [stored[id] for id in renamed], changed=old != new)
            return Change(record, {id: Stored(_as_json(e), stored[id].features) for id, e in renamed.items()})

        return (await self._write(ref, plan))[1]

    async def configure(self, ref: TaskRef, fields: Mapping[str, Any]) -> Record:
        """Sets any of `kind`, `model` and `ttl_seconds`, making the task if need be."""

        async def plan(found: Record | None) -> Change:
            if found is None and "kind" not in fields:
                raise InvalidInputError("kind: a new task needs one: classification, multilabel or dialogue.")
            record = found or Record(kind=fields["kind"])
            kind, model = fields.get("kind", record.kind), fields.get("model", record.model)
            if kind != record.kind and record.total:
                raise TaskConflictError(f"kind: the task holds {record.kind} examples. Delete it, or use another id.")
            changed = (kind, model) != (record.kind, record.model)
            if changed and model is not None and model not in (offered := self._catalogue.serving(kind)):
                raise InvalidInputError(f"model: for a {kind} task choose one of {offered}, or null for the default.")
            if changed:
                await self._catalogue.learner(kind, model)  # A model that fails to load must change nothing.
            return Change(record.written(changed, **fields))

        return (await self._write(ref, plan))[1]

    async def erase(self, ref: TaskRef) -> None:
        self._states.existing(ref, await self._store.delete(ref) or None)
        self._states.forget(ref)

    def turn(self, ref: TaskRef) -> asyncio.Lock:
        return self._turns.setdefault(ref, asyncio.Lock())

    async def _write(
        self, ref: TaskRef, plan: Callable[[Record | None], Awaitable[Change]]
    ) -> tuple[Record | None, Record]:
        """The record before and after. Writers here take turns; a write by another replica means planning again."""
        async with self.turn(ref):
            while True:
                found = await self._store.get(ref)
                change = await plan(found)
                if found is None:
                    await self._claim_room(ref.tenant)
                if await self._store.commit(ref, found, change):
                    break
        if found and found.revision != change.record.revision:
            self._states.forget(ref)
        # Adapting now makes the next prediction quick. The write stands even if this has to wait for that.
        with suppress(MemimlError):
            await self._states.current(ref)
        return found, change.record

    async def _claim_room(self, tenant: str) -> None:
        """Counting a tenant's tasks takes time, so one count stands for a share of the room that it finds."""
        if self._room[tenant] <= 0:
            if (room := self._max_tasks - await self._store.count(tenant)) <= 0:
                raise TooLargeError(f"A tenant has at most {self._max_tasks:,} tasks. Delete some first.")
            self._room[tenant] = 1 + room // 64
        self._room[tenant] -= 1


def _recount(
    record: Record,
    rows: Sequence[Example],
    added: Iterable[Example],
    removed: Iterable[Stored],
    changed: bool,
) -> Record:
    """The record with some examples swapped for others. `rows` are the posted ones, to name in an error."""
    new, old = list(added), [EXAMPLE.validate_json(stored.example) for stored in removed]
    labels = Counter(record.labels) - Counter(label for example in old for label in example.label_set)
    spellings = {fold_label(label): label for label in labels}
    for row, example in enumerate(rows):
        for label in example.label_set:
            if (known := spellings.get(fold_label(label), label)) != label:
                raise InvalidInputError(
                    f"examples[{row}] spells a label {label!r}, and the task's stored examples spell it {known!r}. "
                    "Use one spelling."
                )
    labels += Counter(label for example in new for label in example.label_set)
    total = record.total + len(new) - len(old)
    if total > limits.EXAMPLES_PER_TASK or len(labels) > MAX_LABELS:
        raise TooLargeError(
            f"examples: a task holds at most {limits.EXAMPLES_PER_TASK:,} examples and {MAX_LABELS:,} labels. "
            "Delete some first."
        )
    return record.written(changed, total=total, labels=dict(sorted(labels.items())))


def _renamed(stored: Mapping[str, Stored], old: str, new: str) -> dict[str, Example]:
    renamed: dict[str, Example] = {}
    for id, row in stored.items():
        example = EXAMPLE.validate_json(row.example)
        if old in example.label_set:
            labels = tuple(dict.fromkeys(new if label == old else label for label in example.label_set))
            renamed[id] = example.model_copy(
                update={"label": new} if isinstance(example, Labelled) else {"labels": labels}
            )
    return renamed


def _as_json(example: Example) -> str:
    return example.model_copy(update={"id": example.identity}).model_dump_json()


def _features(stored: Stored | None) -> bytes | None:
    return stored.features if stored else None
