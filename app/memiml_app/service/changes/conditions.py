"""What a caller can require of a task before a write, so that an edit made on an old view of it undoes nothing."""

from collections.abc import Collection
from typing import NamedTuple

from memiml_app.errors import StaleError
from memiml_app.store.base import Record, TaskRef


class Expected(NamedTuple):
    exists: bool | None = None
    revision: str | None = None
    examples: Collection[str] = ()
    """Ids that the task must hold, of those that the write posts or removes."""

    def check(self, ref: TaskRef, found: Record | None) -> None:
        if found is None and (self.exists or self.revision or self.examples):
            raise StaleError(f"There is no task {ref.task!r} now, so nothing was changed.")
        if found and self.exists is False:
            raise StaleError(f"There is a task {ref.task!r} already, so nothing was changed.")
        if found and self.revision not in (None, found.revision):
            raise StaleError(f"The task {ref.task!r} has changed since that revision. Read it again, then retry.")

    def check_examples(self, held: Collection[str]) -> None:
        if missing := [id for id in self.examples if id not in held]:
            raise StaleError(f"The task has no example {missing[0]!r} now, so nothing was changed.")


UNCONDITIONAL = Expected()
