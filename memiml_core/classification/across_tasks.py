"""Makes single queries to different tasks into one batch, in which each row carries its own task's weights."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from memiml_core.classification.network import Queries
from memiml_core.memory import Reading
from memiml_core.state import TaskState

ABSENT = "absent"
"""The weight that is added to a row's logits, to remove the labels that only pad it."""
_FAR = 1e4


def stack(tasks: Sequence[tuple[TaskState, Queries]], names: Sequence[str]) -> tuple[TaskState, Queries]:
    """A state with the weights `names` of every task, and their queries. Padding slots lie too far to count."""
    states, queries = zip(*tasks, strict=True)
    weights = {name: _padded([state.weights[name] for state in states]) for name in names}
    device, labels = queries[0].points.device, max(len(state.labels) for state in states)
    counts = torch.tensor([len(state.labels) for state in states], device=device)
    weights[ABSENT] = -_FAR * (torch.arange(labels, device=device) >= counts[:, None])
    reading = Reading(
        _padded([own.reading.rows[0] for own in queries]),
        _padded([own.reading.squared_distances[0] for own in queries], _FAR),
    )
    return TaskState(states[0].kind, weights=weights), Queries(
        [own.texts[0] for own in queries],
        torch.cat([own.keys for own in queries]),
        torch.cat([own.points for own in queries]),
        reading,
        _padded([own.neighbours[0] for own in queries]),
        _padded([pad(own.values[0], (0, labels - own.values.shape[2])) for own in queries]),
    )


def _padded(rows: list[Tensor], value: float = 0.0) -> Tensor:
    return pad_sequence(rows, batch_first=True, padding_value=value)
