"""A task's state as a file: a line that names the format and the model, then its tensors behind a checksum."""

import torch

from memiml_core.runtime.state import TaskState
from memiml_core.runtime.tensor_files import dump_with_checksum, load_if_intact
from memiml_core.types.errors import InvalidInputError, TaskConflictError

_NAME, _VERSION = b"memiml-state", b"1"


def dump_state(state: TaskState, fingerprint: str) -> bytes:
    return b"%s %s %s\n" % (_NAME, _VERSION, fingerprint.encode()) + dump_with_checksum(state.to_tensors(), fingerprint)


def parse_state(content: bytes, fingerprint: str, device: torch.device) -> TaskState:
    first_line, _, body = content.partition(b"\n")
    name, version, made_by = (*first_line[:100].split(), b"", b"", b"")[:3]
    if name != _NAME:
        raise InvalidInputError("It is not a state that `save_state` wrote.")
    if version != _VERSION:
        raise InvalidInputError("A later MemIML saved this state. Upgrade, or adapt again.")
    if made_by != fingerprint.encode():
        raise TaskConflictError("This state belongs to another model, version, device or precision. Adapt again.")
    if (tensors := load_if_intact(body, fingerprint)) is None:
        raise InvalidInputError("This state is damaged. Adapt again.")
    return TaskState.from_tensors(tensors, device)
