"""All that a model has learned about one task, and what it keeps to learn the task again after a small change."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from memiml_core.method.memory import Memory, Slot
from memiml_core.types.examples import Kind
from memiml_core.types.steps import Steps

T = TypeVar("T")

_STATE_BYTES, _TENSOR_BYTES = 3000, 1400
"""What the objects take, besides their data."""
_GAPS = 1.1
"""The allocator cannot fill every gap that a state leaves."""


@dataclass(frozen=True)
class TaskState:
    """Nothing changes a state once it is made, so requests can share it."""

    kind: Kind
    memory: Memory | None = None
    weights: dict[str, Tensor] = field(default_factory=dict)
    """θ′, and whatever else the learner fitted to the support."""
    labels: tuple[str, ...] = ()
    words: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Lists of words that the learner drew from the support."""

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""
        size, tensors = _STATE_BYTES, list(self.weights.values())
        size += sum(sys.getsizeof(word) + 8 for words in self.words.values() for word in words)
        if memory := self.memory:
            tensors += [memory.keys, *memory.columns.values()]
            size += sum(sys.getsizeof(part) for slot in memory.slots for part in (slot, *slot))
        return int(_GAPS * (size + sum(_TENSOR_BYTES + tensor.nbytes for tensor in tensors)))

    def to_tensors(self) -> dict[str, Tensor]:
        tensors = {f"weights.{name}": tensor for name, tensor in self.weights.items()}
        if memory := self.memory:
            tensors |= {f"memory.{name}": c for name, c in {"keys": memory.keys, **memory.columns}.items()}
        words = json.dumps([self.kind, self.labels, self.words, memory.slots if memory else None], ensure_ascii=False)
        return tensors | {"words": torch.frombuffer(bytearray(words.encode()), dtype=torch.uint8)}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], device: torch.device) -> "TaskState":
        def group(prefix: str) -> dict[str, Tensor]:
            return {n.removeprefix(prefix): t.to(device) for n, t in tensors.items() if n.startswith(prefix)}

        kind, labels, words, rows = json.loads(tensors["words"].numpy().tobytes())
        slots = [Slot(id, text, tuple(names), cue) for id, text, names, cue in rows or ()]
        return cls(kind, Memory(slots, **group("memory.")) if slots else None, group("weights."), tuple(labels), words)


class Memo:
    """The latest result of each slow stage of learning one task, with a digest of all that the stage read."""

    def __init__(self) -> None:
        self._results: dict[str, tuple[bytes, Any]] = {}

    def reuse(self, stage: str, digest: bytes, steps: Steps[T]) -> Steps[T]:
        """The result of `steps`, which run only if the stage's digest has changed."""
        if (known := self._results.get(stage)) is None or known[0] != digest:
            known = self._results[stage] = digest, (yield from steps)
        result: T = known[1]
        return result

    @property
    def nbytes(self) -> int:
        return _tensor_bytes(tuple(self._results.values()))


def _tensor_bytes(value: object) -> int:
    if isinstance(value, Tensor):
        return value.untyped_storage().nbytes()
    return sum(map(_tensor_bytes, value)) if isinstance(value, tuple | list) else 0
