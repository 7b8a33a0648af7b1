"""Makes single queries to different tasks into one batch, in which each row carries its own task's weights."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from memiml_core.classification.model.network import Queries
from memiml_core.method.memory import Neighbours
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Kind

Stacked = dict[str, Tensor]
"""Tensors by name, each with one row for each query."""
ABSENT = "absent"
"""The name of a mask that is added to the logits. It rules out labels that only pad a task to the batch's width."""
_PADDING_DISTANCE = 1e4
_PADDING_LOGIT = -1e4


def stack(tasks: Sequence[tuple[TaskState, Queries]], names: Sequence[str]) -> Stacked:
    """The weights `names` of every task, and their queries. Padding slots are so distant that they get no weight."""
    states, queries = zip(*tasks, strict=True)
    labels = max(len(state.labels) for state in states)
    absent = [[_PADDING_LOGIT * (label >= len(state.labels)) for label in range(labels)] for state in states]
    return {name: _padded([state.weights[name] for state in states]) for name in names} | {
        ABSENT: torch.tensor(absent, device=queries[0].points.device),
        "keys": torch.cat([query.keys for query in queries]),
        "points": torch.cat([query.points for query in queries]),
        "term_logits": _padded([query.term_logits[0] for query in queries]),
        "distances": _padded([query.reading.squared_distances[0] for query in queries], _PADDING_DISTANCE),
        "neighbours": _padded([query.neighbours[0] for query in queries]),
        "values": _padded([pad(query.values[0], (0, labels - query.values.shape[2])) for query in queries]),
    }


def unstack(kind: Kind, stacked: Stacked) -> tuple[TaskState, Queries]:
    """The arguments of `score`. The neighbours come from different memories, so their row numbers are left out."""
    reading = Neighbours(torch.empty(0), stacked["distances"])
    keys, points, logits = stacked["keys"], stacked["points"], stacked["term_logits"]
    queries = Queries((), keys, points, logits, reading, stacked["neighbours"], stacked["values"])
    return TaskState(kind, weights=stacked), queries


def _padded(rows: list[Tensor], value: float = 0.0) -> Tensor:
    return rows[0][None] if len(rows) == 1 else pad_sequence(rows, batch_first=True, padding_value=value)
