"""Turns stored examples into features and states and back, as steps for the model thread."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from memiml_app.store.base import Record, Snapshot, Stored
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.runtime.learner import Features, Learner
from memiml_core.runtime.state import TaskState
from memiml_core.runtime.tensor_files import dump_with_checksum, load_if_intact
from memiml_core.types.examples import EXAMPLE, Example
from memiml_core.types.steps import Steps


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
    examples, tags, features = {}, {}, {}
    for id, (json, blob) in stored.items():
        examples[id] = EXAMPLE.validate_json(json)
        tags[id] = _features_tag(learner, examples[id])
        if (found := load_if_intact(blob, tags[id])) is not None:
            features[id] = found
        yield None
    missing, fresh = [id for id in stored if id not in features], {}
    for id, encoded in zip(missing, (yield from learner.encode_all([examples[id] for id in missing])), strict=True):
        features[id], fresh[id] = encoded, dump_with_checksum(encoded, tags[id])
        yield None
    return Encoded(list(examples.values()), [features[id] for id in stored], fresh)


def check_and_encode(
    learner: Learner[Any], rows: Sequence[Example], new: Mapping[str, Stored], is_chosen: bool
) -> Steps[tuple[list[int], dict[str, bytes]]]:
    """The rows that the model barely reads, and the features that the new examples lack.

    Only a model that `is_chosen` refuses other languages. A default gives way once there is enough of them.
    """
    if isinstance(learner, ClassificationLearner):
        stray = yield from learner.check_in_steps(rows, refusing=is_chosen)
    else:
        stray = learner.check(rows)
    return stray, (yield from encode(learner, new)).fresh


def rebuild(learner: Learner[Any], snapshot: Snapshot) -> Steps[Rebuilt]:
    examples, features, fresh = yield from encode(learner, snapshot.examples)
    ids = list(snapshot.examples)
    state, extended = yield from learner.extend_and_learn(snapshot.record.kind, examples, features)
    for row, fuller in extended.items():
        fresh[ids[row]] = dump_with_checksum(fuller, _features_tag(learner, examples[row]))
    return Rebuilt(state, dump_with_checksum(state.to_tensors(), state_tag(learner, snapshot.record)), fresh)


def restore(learner: Learner[Any], record: Record, blob: bytes) -> Steps[TaskState | None]:
    tensors = load_if_intact(blob, state_tag(learner, record))
    yield None
    return TaskState.from_tensors(tensors, learner.device) if tensors else None


def _features_tag(learner: Learner[Any], example: Example) -> str:
    return f"{learner.fingerprint}/{example.digest}"
