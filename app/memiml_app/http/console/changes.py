"""A change to one example, as the page sends and keeps it. With its two sides swapped it is its own undo."""

from collections.abc import Iterable

from pydantic import model_validator
from pydantic_core import PydanticCustomError

from memiml_app.store.base import Store, TaskRef
from memiml_core.types.config import Posted
from memiml_core.types.examples import EXAMPLE, Example, Id, TaggedExample


class ExampleChange(Posted):
    """None stands for no example. With no `id`, it is the one that `after` has by default."""

    id: Id | None = None
    before: TaggedExample | None
    after: TaggedExample | None

    @model_validator(mode="after")
    def _has_an_id(self) -> "ExampleChange":
        if not (self.id or self.after):
            raise PydanticCustomError("id", "Give `id` or `after`")
        return self

    @property
    def identity(self) -> str:
        return self.id or (self.after.identity if self.after else "")


def is_same(one: Example | None, other: Example | None) -> bool:
    """Whether they say the same, whenever it was said."""
    if one is None or other is None:
        return one is other
    return (type(one), one.content(), one.label_set) == (type(other), other.content(), other.label_set)


async def stored_examples(store: Store, ref: TaskRef, ids: Iterable[str]) -> dict[str, Example]:
    found = await store.lookup(ref, wanted) if (wanted := list(ids)) else {}
    return {id: EXAMPLE.validate_json(row.example) for id, row in found.items()}
