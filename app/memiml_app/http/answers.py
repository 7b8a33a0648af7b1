"""Labels for many texts: how large the answer will be, and writing it a part at a time."""

import heapq
import json
from collections.abc import Iterable, Sequence

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.runtime.learner import Query
from memiml_core.runtime.state import TaskState
from memiml_core.types.predictions import MAX_EVIDENCE_LENGTH, Options
from memiml_core.types.steps import Steps

_TEXTS_AT_ONCE = 64
_PREDICTION_BYTES, _SCORE_BYTES, _SLOT_BYTES = 140, 25, 80
"""The JSON around the labels and texts."""
_BYTES_PER_PLACE = 2 * 2**20


def answer_load(learner: ClassificationLearner, state: TaskState, texts: int, options: Options) -> int:
    """The places in the queue that the answer takes. One that could pass the limit is refused before any work."""
    names = {label: _bytes(label) for label in state.labels}
    each = _PREDICTION_BYTES + max(names.values(), default=0)
    each += _largest(options.top_k or len(names), (size + _SCORE_BYTES for size in names.values()))
    if options.evidence and state.memory:
        slots = (
            _SLOT_BYTES
            + len(slot.id)
            + _bytes(slot.text[:MAX_EVIDENCE_LENGTH])
            + sum(names[x] + 1 for x in slot.labels)
            for slot in state.memory.slots
        )
        each += _largest(learner.network.config.memory.neighbours, slots)
    if texts * each > limits.ANSWER_BYTES:
        raise _too_large(limits.ANSWER_BYTES // each)
    return 1 + texts * each // _BYTES_PER_PLACE


def labels_as_json(
    learner: ClassificationLearner, state: TaskState, queries: Sequence[Query], options: Options
) -> Steps[bytes]:
    """The list of predictions. As objects they would take several times the memory, and one long step to write."""
    written: list[bytes] = []
    size = 0
    for start in range(0, len(queries), _TEXTS_AT_ONCE):
        for prediction in (yield from learner.answer(state, queries[start : start + _TEXTS_AT_ONCE], options)):
            written.append(prediction.model_dump_json().encode())
            # How many labels a multi-label task gives each text is not known in advance.
            if (size := size + len(written[-1])) > limits.ANSWER_BYTES:
                raise _too_large(len(written) - 1)
            yield None
    return b"[%b]" % b",".join(written)


def _largest(count: int, sizes: Iterable[int]) -> int:
    return sum(heapq.nlargest(count, sizes))


def _bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode())


def _too_large(fitting: int) -> TooLargeError:
    return TooLargeError(
        f"texts: the answer would be over {limits.ANSWER_BYTES // 2**20} MiB. Send at most {fitting:,} texts at once, "
        "ask for fewer scores with `top_k`, or leave out `evidence`."
    )
