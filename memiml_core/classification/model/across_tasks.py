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
"""Each has a row for each query."""
ABSENT = "absent"
"""The weight that is added to a row's logits, to remove the labels that only pad it."""
_FAR = 1e4


def stack(tasks: Sequence[tuple[TaskState, Queries]], names: Sequence[str]) -> Stacked:
    """The weights `names` of every task, and their queries. Padding slots lie too far to count."""
    states, queries = zip(*tasks, strict=True)
    labels = max(len(state.labels) for state in states)
    absent = [[-_FAR * (label >= len(state.labels)) for label in range(labels)] for state in states]
    return {name: _padded([state.weights[name] for state in states]) for name in names} | {
        ABSENT: torch.tensor(absent, device=queries[0].points.device),
        "keys": torch.cat([own.keys for own in queries]),
        "points": torch.cat([own.points for own in queries]),
        "distances": _padded([own.reading.squared_distances[0] for own in queries], _FAR),
        "neighbours": _padded([own.neighbours[0] for own in queries]),
        "values": _padded([pad(own.values[0], (0, labels - own.values.shape[2])) for own in queries]),
    }


def unstack(kind: Kind, stacked: Stacked) -> tuple[TaskState, Queries]:
    """What `score` takes. Rows of different memories mean nothing together, so the reading has none."""
    reading = Neighbours(torch.empty(0), stacked["distances"])
    queries = Queries((), stacked["keys"], stacked["points"], reading, stacked["neighbours"], stacked["values"])
    return TaskState(kind, weights=stacked), queries


def _padded(rows: list[Tensor], value: float = 0.0) -> Tensor:
    return rows[0][None] if len(rows) == 1 else pad_sequence(rows, batch_first=True, padding_value=value)
