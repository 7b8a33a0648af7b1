"""Reads what a write needs to know of a task, and plans the change on the model thread."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from memiml_app.service.browsing import scan
from memiml_app.service.cache import StateCache
from memiml_app.service.changes import edits
from memiml_app.service.changes.batches import Batch
from memiml_app.service.scheduler import ADMITTED, Scheduler
from memiml_app.service.working_set import Row
from memiml_app.store.base import Change, Record, Store, TaskRef
from memiml_app.store.large_reads import LargeReads
from memiml_core.classification.task_language import is_foreign
from memiml_core.types.examples import EXAMPLE, Example, Judged, Unlabelled
from memiml_core.types.steps import Steps


class Plan(NamedTuple):
    change: Change
    held: set[str]
    """The ids that the task had, of those that the write names."""


class Planner:
    def __init__(self, store: Store, scheduler: Scheduler, reads: LargeReads, cache: StateCache) -> None:
        self._store, self._scheduler, self._reads, self._cache = store, scheduler, reads, cache

    async def editing(self, ref: TaskRef, record: Record, batch: Batch, remove: Collection[str] = ()) -> Plan:
        submit = partial(self._scheduler.submit, ref.tenant, load=ADMITTED)
        if not record.total:
            return Plan(await submit(edits.editing(record, 0, batch, (), {})), set())
        wanted, unwanted = _keeping_labels(batch, set(remove), await self._twins(ref, record, batch))
        lookup = partial(self._store.lookup, ref, sorted({*batch.texts, *unwanted}))
        async with self._reads.hold(ref, record, "write", lookup) as stored:
            size = await self._store.size(ref)
            return Plan(await submit(edits.editing(record, size, wanted, unwanted, stored)), set(stored))

    async def replacing(self, ref: TaskRef, found: Record, record: Record, batch: Batch) -> Plan:
        """From the task that was `found` to one with `record`'s settings and only the batch."""
        async with self._reads.hold(ref, found, "write", partial(self._store.snapshot, ref)) as snapshot:
            stored = snapshot.examples if snapshot else {}
            change = await self._scheduler.submit(ref.tenant, edits.replacing(record, batch, stored), ADMITTED)
            return Plan(change, stored.keys() & batch.texts.keys())

    async def with_languages_counted(self, ref: TaskRef, change: Change) -> Change:
        """The first change to a task that release 0.2.0 wrote, which kept no such count."""
        gone = {*change.put, *change.delete}

        def stays_and_is_foreign(fields: Mapping[str, Any]) -> bool:
            return fields["id"] not in gone and is_foreign(EXAMPLE.validate_python(fields))

        foreign = sum([len(page) async for page in scan(self._store, ref, stays_and_is_foreign)])
        foreign += await self._scheduler.submit(ref.tenant, edits.count_foreign(change.put), ADMITTED)
        return Change(change.record.model_copy(update={"foreign": foreign}), change.put, change.delete)

    async def _twins(self, ref: TaskRef, record: Record, batch: Batch) -> dict[str, Example]:
        """The stored examples that have a label where the batch has the same text without, or the other way round."""
        examples = batch.examples.values()
        taught = {e.text for e in examples if isinstance(e, Judged)} if record.unlabelled else set()
        plain = {e.unlabelled for e in examples if isinstance(e, Unlabelled)} if record.labelled else set()
        if not (taught or plain):
            return {}
        if (working := self._cache.working_set(ref)) and working.record.revision == record.revision:
            return await self._scheduler.submit(ref.tenant, _twins_among(working.rows, taught, plain), ADMITTED)
        pages = scan(self._store, ref, lambda fields: fields.get("unlabelled") in taught or fields.get("text") in plain)
        return {id: example async for page in pages for id, (example, _) in page.items()}


def _twins_among(rows: Mapping[str, Row], taught: set[str], plain: set[str]) -> Steps[dict[str, Example]]:
    twins = {}
    for id, row in rows.items():
        fields = vars(example := (yield from row.parse()))
        if fields.get("unlabelled") in taught or fields.get("text") in plain:
            twins[id] = example
        yield None
    return twins


def _keeping_labels(batch: Batch, remove: set[str], twins: Mapping[str, Example]) -> tuple[Batch, set[str]]:
    """What to store and to remove, so that no text is both labelled and unlabelled. The label stays."""

    def stays(id: str, twin: Judged) -> bool:
        posted = batch.examples.get(id)
        return id not in remove and (posted is None or (isinstance(posted, Unlabelled) and posted.words == twin.text))

    kept = {id: twin.text for id, twin in twins.items() if isinstance(twin, Judged) and stays(id, twin)}
    taught = set(kept.values())
    skipped = {
        id for id, example in batch.examples.items() if isinstance(example, Unlabelled) and example.words in taught
    }
    piled = {id for id, twin in twins.items() if isinstance(twin, Unlabelled)}
    texts = {id: text for id, text in batch.texts.items() if id not in skipped}
    return batch._replace(texts=texts), remove | piled | (skipped - kept.keys())
