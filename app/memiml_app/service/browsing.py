"""Finds examples and tasks, reading the store a page at a time."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import Field
from pydantic_core import from_json

from memiml_app import limits
from memiml_app.store.base import PAGE_BYTES, Record, Store, TaskRef
from memiml_core.types.config import Frozen
from memiml_core.types.examples import EXAMPLE, Example, Label

_TASKS_AT_ONCE = 100
_MARKED_BY = {
    "labelled": "text",
    "unlabelled": "unlabelled",
    "declaration": "description",
    "dialogue": "messages",
    "fact": "fact",
}
"""The field that only that type of example has."""

ExampleType = Literal["labelled", "unlabelled", "declaration", "dialogue", "fact"]


class Found(NamedTuple):
    example: Example
    size: int


class Filter(Frozen):
    q: str = Field(default="", max_length=limits.SEARCH_LENGTH, description="Text to look for, in any case.")
    label: Label | None = None
    type: ExampleType | None = None

    def matches(self, fields: Mapping[str, Any]) -> bool:
        """Takes a stored example's JSON fields, as they are far cheaper to make than the example."""
        if self.type and _MARKED_BY[self.type] not in fields:
            return False
        if self.label and self.label != fields.get("label") and self.label not in fields.get("labels", ()):
            return False
        texts = [fields.get(name, "") for name in ("text", "aspect", "unlabelled", "description", "fact")]
        texts += [message["content"] for message in fields.get("messages", ())]
        wanted = self.q.casefold()
        return not wanted or any(wanted in text.casefold() for text in texts)


async def scan(
    store: Store,
    ref: TaskRef,
    matches: Callable[[Mapping[str, Any]], bool],
    after: str = "",
    first_rows: int = limits.PAGE_SIZE,
) -> AsyncIterator[dict[str, Found]]:
    """The matching examples among each page of the store's, in the order of their ids."""

    def sift(page: Mapping[str, str]) -> dict[str, Found]:
        parsed = ((id, text, from_json(text, cache_strings="keys")) for id, text in page.items())
        return {id: Found(EXAMPLE.validate_python(f), len(text.encode())) for id, text, f in parsed if matches(f)}

    rows = first_rows
    while page := await store.examples(ref, after, rows):
        yield await asyncio.to_thread(sift, page)
        after, rows = next(reversed(page)), limits.PAGE_SIZE


async def example_page(
    store: Store, ref: TaskRef, wanted: Filter, after: str, limit: int
) -> tuple[list[Example], str | None]:
    """Up to `limit` examples, or as many as first reach `PAGE_BYTES`, and the cursor for any more."""
    examples, room = list[Example](), PAGE_BYTES
    async for page in scan(store, ref, wanted.matches, after, limit + 1):
        for id, (example, size) in page.items():
            if len(examples) == limit or (examples and size > room):
                return examples, after
            examples.append(example)
            after, room = id, room - size
    return examples, None


async def task_page(
    store: Store, tenant: str, containing: str, after: str, limit: int
) -> tuple[dict[str, Record], str | None]:
    """The same for tasks. A record can be large, as it names all the task's labels."""
    records, room = dict[str, Record](), PAGE_BYTES
    while True:
        asked = min(_TASKS_AT_ONCE, limit + 1 - len(records))
        page = await store.tasks(tenant, after, asked, containing.casefold())
        for task, record in page.items():
            room -= len(record.model_dump_json())
            if len(records) == limit or (records and room < 0):
                return records, after
            records[after := task] = record
        if len(page) < asked:
            return records, None
