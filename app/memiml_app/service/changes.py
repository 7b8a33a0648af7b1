"""Works out what a write changes: the rows to store, and the task's counts. Long loops are steps, so they can pause."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_app.store.base import Change, Record, Snapshot, Stored
from memiml_core.types.examples import EXAMPLE, MAX_LABELS, Dialogue, Example
from memiml_core.types.labels import Spellings
from memiml_core.types.steps import Steps
from memiml_core.types.support_sets import check_support, relabelled


class Batch(NamedTuple):
    """Examples that were posted together."""

    rows: Sequence[Example]
    ids: list[str]
    """One for each row."""
    examples: dict[str, Example]
    texts: dict[str, str]
    """The examples as they would be stored."""
    undated: set[str]
    """The dialogues that got their time on arrival."""


def prepare(rows: Sequence[Example], stamp: bool) -> Steps[Batch]:
    batch = Batch(rows, [], {}, {}, set())
    for example in (yield from check_support(rows, stamp=stamp)):
        batch.examples[id := example.identity] = example
        batch.texts[id] = _as_json(example, id)
        yield None
    for row in rows:
        batch.ids.append(row.identity)
        if stamp and isinstance(row, Dialogue) and row.time is None:
            batch.undated.add(batch.ids[-1])
        yield None
    return batch


def adding(record: Record, size: int, batch: Batch, replaced: Mapping[str, Stored]) -> Steps[Change]:
    """Adds a batch to a task of `size` bytes. `replaced` are the task's rows that have the batch's ids."""
    labels, put = Counter(record.labels), {}
    for id, text in batch.texts.items():
        if row := replaced.get(id):
            old = EXAMPLE.validate_json(row.example)
            labels.subtract(old.label_set)
            size -= len(row.example.encode())
            # A dialogue that is posted again with no time, as by a retry, was still said when it first came.
            if id in batch.undated and old.content() == batch.examples[id].content():
                text = row.example
        if not row or row.example != text:
            put[id] = Stored(text, row.features if row else None)  # Features of another text fail their checksum.
        size += len(text.encode())
        yield None
    labels, spellings = +labels, Spellings()
    for label in labels:
        spellings.add(label, "The task")
    for number, example in enumerate(batch.rows):
        for label in example.label_set:
            spellings.add(label, f"examples[{number}]")
        yield None
    labels.update(label for example in batch.examples.values() for label in example.label_set)
    total = record.total + len(batch.texts) - len(replaced)
    if total > limits.EXAMPLES_PER_TASK or len(labels) > MAX_LABELS or (put and size > limits.BYTES_PER_TASK):
        raise TooLargeError(
            f"examples: a task holds at most {limits.EXAMPLES_PER_TASK:,} examples, {MAX_LABELS:,} labels and "
            f"{limits.BYTES_PER_TASK // 2**20} MiB. Delete some first."
        )
    return Change(record.written(bool(put), total=total, labels=_sorted(labels)), put)


def replacing(record: Record, batch: Batch, stored: Mapping[str, Stored]) -> Steps[Change]:
    """Makes a batch all that a task holds. Rows that it already has keep their features."""
    fresh = yield from adding(record.model_copy(update={"total": 0, "labels": {}}), 0, batch, {})
    put = {
        id: Stored(text, stored[id].features if id in stored else None)
        for id, text in batch.texts.items()
        if id not in stored or stored[id].example != text
    }
    delete = [id for id in stored if id not in batch.texts]
    return Change(
        record.written(bool(put or delete), total=fresh.record.total, labels=fresh.record.labels), put, delete
    )


def removing(record: Record, id: str, row: Stored) -> Change:
    labels = Counter(record.labels) - Counter(EXAMPLE.validate_json(row.example).label_set)
    return Change(record.written(True, total=record.total - 1, labels=_sorted(labels)), delete=[id])


def renaming(snapshot: Snapshot, names: Mapping[str, str]) -> Steps[Change]:
    labels, put = Counter[str](), {}
    for id, row in snapshot.examples.items():
        example = relabelled(EXAMPLE.validate_json(row.example), names)
        labels.update(example.label_set)
        if (text := _as_json(example, id)) != row.example:
            put[id] = Stored(text, row.features)
        yield None
    return Change(snapshot.record.written(bool(put), labels=_sorted(labels)), put)


def _sorted(labels: Counter[str]) -> dict[str, int]:
    return dict(sorted(labels.items()))


def _as_json(example: Example, id: str) -> str:
    return example.model_copy(update={"id": id}).model_dump_json()
