"""Examples that were posted together, checked and ready to store."""

from collections.abc import Sequence
from typing import NamedTuple

from memiml_core.types.examples import Dialogue, Example
from memiml_core.types.steps import Steps
from memiml_core.types.support_sets import check_support


class Batch(NamedTuple):
    rows: Sequence[Example]
    ids: list[str]
    """One for each row."""
    examples: dict[str, Example]
    texts: dict[str, str]
    """The examples as they would be stored."""
    undated: set[str]
    """The dialogues that got their time on arrival."""

    @classmethod
    def empty(cls) -> "Batch":
        return cls((), [], {}, {}, set())


def prepare(rows: Sequence[Example], stamp: bool) -> Steps[Batch]:
    batch = Batch.empty()._replace(rows=rows)
    for example in (yield from check_support(rows, stamp=stamp)):
        batch.examples[id := example.identity] = example
        batch.texts[id] = as_json(example, id)
        yield None
    for row in rows:
        batch.ids.append(row.identity)
        if stamp and isinstance(row, Dialogue) and row.time is None:
            batch.undated.add(batch.ids[-1])
        yield None
    return batch


def as_json(example: Example, id: str) -> str:
    return example.model_copy(update={"id": id}).model_dump_json()
