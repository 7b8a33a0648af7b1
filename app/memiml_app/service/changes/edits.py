"""Each sort of write, as a change to the rows that were read for it."""

from collections.abc import Collection, Mapping

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_app.service.changes.batches import Batch, as_json
from memiml_app.service.changes.tally import Tally, emptied
from memiml_app.store.base import Change, Record, Snapshot, Stored
from memiml_core.classification.task_language import is_foreign
from memiml_core.types.examples import EXAMPLE, MAX_LABELS
from memiml_core.types.labels import Spellings
from memiml_core.types.steps import Steps, collect
from memiml_core.types.support_sets import relabel_all


def editing(
    record: Record, size: int, batch: Batch, remove: Collection[str], stored: Mapping[str, Stored]
) -> Steps[Change]:
    """Adds a batch to a task of `size` bytes, and removes some ids. `stored` are its rows with any of the ids."""
    tally, put = Tally(record), {}
    delete = [id for id in remove if id in stored and id not in batch.texts]
    for id, text in batch.texts.items():
        if not (row := stored.get(id)):
            put[id] = Stored(text, None)
        elif row.example != text and not _is_retry(batch, id, row):
            put[id] = Stored(text, row.features)  # Features of another text fail their checksum.
        yield None
    for id in (*delete, *put):
        if row := stored.get(id):
            tally.remove(EXAMPLE.validate_json(row.example))
            size -= len(row.example.encode())
        yield None
    spellings = Spellings()
    for label in tally.labels:
        spellings.add(label, "The task")
    for number, example in enumerate(batch.rows):
        for label in example.label_set:
            spellings.add(label, f"examples[{number}]")
        yield None
    for id, row in put.items():
        tally.add(batch.examples[id])
        size += len(row.example.encode())
        yield None
    if put and (tally.total > limits.EXAMPLES_PER_TASK or len(spellings) > MAX_LABELS or size > limits.BYTES_PER_TASK):
        raise TooLargeError(
            f"examples: a task holds at most {limits.EXAMPLES_PER_TASK:,} examples, {MAX_LABELS:,} labels and "
            f"{limits.BYTES_PER_TASK // 2**20} MiB. Delete some first."
        )
    return Change(record.written(bool(put or delete), **tally.fields), put, delete)


def replacing(record: Record, batch: Batch, stored: Mapping[str, Stored]) -> Steps[Change]:
    """Makes a batch all that a task holds."""
    fresh = yield from editing(emptied(record), 0, batch, (), {})
    return _becoming(record, stored, batch.texts, Tally(fresh.record))


def renaming(snapshot: Snapshot, names: Mapping[str, str]) -> Steps[Change]:
    examples = yield from collect(EXAMPLE.validate_json(row.example) for row in snapshot.examples.values())
    tally, texts = Tally(emptied(snapshot.record)), {}
    for example in (yield from relabel_all(examples, names)):
        tally.add(example)
        texts[example.identity] = as_json(example, example.identity)
        yield None
    return _becoming(snapshot.record, snapshot.examples, texts, tally)


def count_foreign(rows: Mapping[str, Stored]) -> Steps[int]:
    return sum((yield from collect(is_foreign(EXAMPLE.validate_json(row.example)) for row in rows.values())))


def _becoming(record: Record, stored: Mapping[str, Stored], texts: Mapping[str, str], tally: Tally) -> Change:
    """From all of a task's rows to all of `texts`. Rows that it already has keep their features."""
    put = {
        id: Stored(text, stored[id].features if id in stored else None)
        for id, text in texts.items()
        if id not in stored or stored[id].example != text
    }
    delete = [id for id in stored if id not in texts]
    return Change(record.written(bool(put or delete), **tally.fields), put, delete)


def _is_retry(batch: Batch, id: str, row: Stored) -> bool:
    """A dialogue that is posted again with no time was still said when it first came."""
    return id in batch.undated and EXAMPLE.validate_json(row.example).content() == batch.examples[id].content()
