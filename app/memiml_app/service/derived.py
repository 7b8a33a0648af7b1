"""Turns stored examples into features and states and back, as steps for the model thread."""

from collections.abc import Mapping, Sequence
from typing import Any

from memiml_app.service.working_set import Row, WorkingSet
from memiml_app.store.base import Record, Stored
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.runtime.learner import Features, Learner
from memiml_core.runtime.state import TaskState
from memiml_core.runtime.tensor_files import dump_with_checksum, load_if_intact
from memiml_core.types.examples import Example
from memiml_core.types.steps import Steps


def state_tag(learner: Learner[Any], record: Record) -> str:
    return f"{learner.fingerprint}/{record.revision}"


def encode(learner: Learner[Any], rows: Sequence[Row]) -> Steps[tuple[list[Example], list[Features]]]:
    """Parses the rows that are not yet parsed, and computes features that are absent, damaged or another model's."""
    missing: list[tuple[Row, Example]] = []
    for row in [row for row in rows if row.features is None]:
        example = yield from row.parse()
        if row.features is None:  # Another job may have come to it first.
            if (found := load_if_intact(row.blob, _features_tag(learner, example))) is None:
                missing.append((row, example))
            else:
                row.features, row.blob = found, None
        yield None
    encoded = yield from learner.encode_all([example for _, example in missing])
    for (row, example), found in zip(missing, encoded, strict=True):
        _set_features(learner, row, example, found)
        yield None
    return [row.example for row in rows if row.example], [row.features or {} for row in rows]


def check_and_encode(
    learner: Learner[Any], examples: Sequence[Example], new: Mapping[str, Stored], is_chosen: bool
) -> Steps[tuple[list[int], dict[str, bytes]]]:
    """The places of the examples that the model barely reads, and the features that the new examples lack.

    Only a model that `is_chosen` refuses other languages. A default gives way once there is enough of them.
    """
    if isinstance(learner, ClassificationLearner):
        stray = yield from learner.check_in_steps(examples, refusing=is_chosen)
    else:
        stray = learner.check(examples)
    rows = {id: Row(stored) for id, stored in new.items()}
    yield from encode(learner, list(rows.values()))
    return stray, unsaved(rows)


def rebuild(working: WorkingSet) -> Steps[TaskState]:
    learner, rows = working.learner, list(working.rows.values())
    examples, features = yield from encode(learner, rows)
    state, extended = yield from learner.extend_and_learn(working.record.kind, examples, features, working.memo)
    for place, fuller in extended.items():
        _set_features(learner, rows[place], examples[place], fuller)
    return state


def unsaved(rows: Mapping[str, Row]) -> dict[str, bytes]:
    return {id: row.blob for id, row in rows.items() if not row.is_saved and row.blob}


def dump(state: TaskState, tag: str) -> Steps[bytes]:
    tensors = state.to_tensors()
    yield None
    return dump_with_checksum(tensors, tag)


def restore(learner: Learner[Any], record: Record, blob: bytes) -> Steps[TaskState | None]:
    tensors = load_if_intact(blob, state_tag(learner, record))
    yield None
    return TaskState.from_tensors(tensors, learner.device) if tensors else None


def _set_features(learner: Learner[Any], row: Row, example: Example, features: Features) -> None:
    row.set_features(features, dump_with_checksum(features, _features_tag(learner, example)))


def _features_tag(learner: Learner[Any], example: Example) -> str:
    return f"{learner.fingerprint}/{example.digest}"
