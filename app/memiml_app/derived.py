"""Turns stored examples into features and states and back, as steps for the model thread."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from memiml_app.store.base import Record, Snapshot, Stored
from memiml_core.examples import EXAMPLE, Example
from memiml_core.learner import Features, Learner
from memiml_core.state import TaskState
from memiml_core.steps import Steps
from memiml_core.tensor_files import seal, unseal


class Encoded(NamedTuple):
    examples: list[Example]
    features: list[Features]
    fresh: dict[str, bytes]
    """The features that had to be computed: absent, damaged or another model's."""


class Rebuilt(NamedTuple):
    state: TaskState
    blob: bytes
    fresh_features: dict[str, bytes]


def state_tag(learner: Learner[Any], record: Record) -> str:
    return f"{learner.fingerprint}/{record.revision}"


def encode(learner: Learner[Any], stored: Mapping[str, Stored]) -> Steps[Encoded]:
    encoded = Encoded([], [], {})
    for id, (json, blob) in stored.items():
        example = EXAMPLE.validate_json(json)
        tag = f"{learner.fingerprint}/{example.digest}"
        if (features := unseal(blob, tag)) is None:
            features = yield from learner.encode(example)
            encoded.fresh[id] = seal(features, tag)
        encoded.examples.append(example)
        encoded.features.append(features)
        yield None
    return encoded


def rebuild(learner: Learner[Any], snapshot: Snapshot) -> Steps[Rebuilt]:
    examples, features, fresh = yield from encode(learner, snapshot.examples)
    state = yield from learner.learn(snapshot.record.kind, examples, features)
    return Rebuilt(state, seal(state.to_tensors(), state_tag(learner, snapshot.record)), fresh)


def restore(learner: Learner[Any], record: Record, blob: bytes | None) -> Steps[TaskState | None]:
    tensors = unseal(blob, state_tag(learner, record))
    yield None
    return TaskState.from_tensors(tensors, learner.device) if tensors else None
