"""The contract that both stores meet.

A store holds the truth (a task's record and examples) and data derived from it (each example's features,
and the adapted state). Derived data is opaque here, and is checked by whoever reads it.
"""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import not_
from typing import Any, Literal, NamedTuple

from pydantic import Field

from memiml_core.types.config import Frozen
from memiml_core.types.examples import Kind

PAGE_BYTES = 4 * 2**20
SWEEP_SECONDS = 5
"""How often a store erases expired tasks, and clears erased text from its logs."""
OVERDUE_SECONDS = 45
"""An `erasure_delay` past this may break the promise of a minute."""
ERASURE_HELD_UP = (
    "SQLite's log cannot be emptied, so erased text stays in its files. End any other program's long transaction on "
    "them, and check that the disk has room."
)


class TaskRef(NamedTuple):
    tenant: str
    task: str


class Record(Frozen):
    format: Literal[1] = 1
    kind: Kind
    model: str | None = None
    """None follows the service's default for the kind."""
    revision: str = Field(default_factory=lambda: f"{secrets.token_hex(16)}-0")
    """The task's `birth`, 16 digits drawn for this revision, and a counter.

    A counter alone would come twice once a backup is restored. Revisions that 0.2.0 wrote lack the middle part.
    """
    total: int = 0
    labels: dict[str, int] = Field(default_factory=dict)
    """How many labelled examples each has. One that is only declared has 0."""
    ttl_seconds: int | None = None
    expires_at: float | None = None
    # Release 0.2.0 refuses unknown fields. These are written only when set, so its replicas can read other tasks.
    declared: dict[str, int] = Field(default_factory=dict, exclude_if=not_)
    """How many declarations each label has."""
    unlabelled: int = Field(default=0, exclude_if=not_)
    foreign: int = Field(default=0, exclude_if=not_)
    """How many of the examples are clearly not in English."""
    voice: str | None = Field(default=None, exclude_if=not_)

    @property
    def labelled(self) -> int:
        return 0 if self.kind == "dialogue" else self.total - self.unlabelled - sum(self.declared.values())

    @property
    def lacks_language_count(self) -> bool:
        return self.kind != "dialogue" and self.revision.partition("-")[0] == self.birth

    def can_become(self, kind: Kind) -> bool:
        """Declarations and unlabelled texts suit either kind of labels."""
        return kind == self.kind or not self.total or ("dialogue" not in (kind, self.kind) and not self.labelled)

    @property
    def birth(self) -> str:
        """Tells this task from an earlier or later one with the same id."""
        return self.revision[:16]

    def written(self, changed: bool, **fields: Any) -> "Record":
        """The record after a write. Any write restarts the expiry; one that `changed` answers is a new revision."""
        following = f"{self.birth}{secrets.token_hex(8)}-{int(self.revision.partition('-')[2]) + 1}"
        ttl = fields.get("ttl_seconds", self.ttl_seconds)
        fields |= {"revision": following if changed else self.revision, "expires_at": ttl and time.time() + ttl}
        return self.model_copy(update=fields)


class Stored(NamedTuple):
    example: str
    """JSON"""
    features: bytes | None


class Snapshot(NamedTuple):
    record: Record
    examples: dict[str, Stored]


@dataclass(frozen=True)
class Change:
    record: Record
    put: Mapping[str, Stored] = field(default_factory=dict)
    delete: Sequence[str] = ()


class Store(ABC):
    """Every method raises `StoreError` if the store fails, and treats an expired task as absent.

    All but `lookup` and `save_derived` are atomic.
    """

    @abstractmethod
    async def get(self, ref: TaskRef) -> Record | None: ...

    @abstractmethod
    async def commit(self, ref: TaskRef, expected: Record | None, change: Change) -> bool:
        """Applies a change durably, unless the task's revision or expiry is no longer `expected`'s.

        A new revision drops the stored state.
        """

    @abstractmethod
    async def delete(self, ref: TaskRef, revision: str | None = None) -> bool:
        """Erases a task, and says whether there was one. Given a `revision`, only a task that is at it."""

    @abstractmethod
    async def lookup(self, ref: TaskRef, ids: Sequence[str]) -> dict[str, Stored]:
        """Those of the examples that exist. If the task changes meanwhile, a commit that rests on them is refused."""

    @abstractmethod
    async def snapshot(self, ref: TaskRef) -> Snapshot | None: ...

    @abstractmethod
    async def examples(self, ref: TaskRef, after: str, limit: int) -> dict[str, str]:
        """The next examples' JSON, in the order of their ids. Given two, it stops once they reach `PAGE_BYTES`."""

    @abstractmethod
    async def tasks(self, tenant: str, after: str, limit: int, containing: str = "") -> dict[str, Record]:
        """A tenant's next tasks, in the order of their ids: those whose id in lower case has `containing` in it."""

    @abstractmethod
    async def count(self, tenant: str) -> int:
        """How many tasks a tenant has."""

    @abstractmethod
    async def size(self, ref: TaskRef) -> int:
        """The bytes of a task's examples."""

    @abstractmethod
    async def load_state(self, ref: TaskRef) -> bytes | None: ...

    @abstractmethod
    async def save_derived(
        self, ref: TaskRef, revision: str, state: bytes | None, features: Mapping[str, bytes]
    ) -> bool:
        """Saves only while `revision` is current, so that slow work cannot bring back what was deleted."""

    @abstractmethod
    async def ping(self) -> None:
        """Raises unless the store can be read, and written as far as it knows."""

    @property
    def erasure_delay(self) -> float:
        """The seconds for which something else has kept erased text from being cleared from the store's files."""
        return 0.0

    @abstractmethod
    async def close(self) -> None: ...
