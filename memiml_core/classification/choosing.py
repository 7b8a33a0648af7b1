"""Chooses the texts whose labels would teach a task most.

A label teaches about the texts near it. So each choice is the text that brings the most others nearer to a labelled
one, counting most those that the task is unsure of. Least confidence alone picks outliers and ambiguous texts.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.metric import TaskMetric
from memiml_core.runtime.state import TaskState
from memiml_core.types.steps import Steps

CANDIDATES = 3000
"""How many unlabelled texts are weighed."""
_NEIGHBOURS = 64
_ROWS_AT_ONCE = 512
_LEAST_DOUBT = 0.2


def choose_first(embeddings: Tensor, taught: Tensor, limit: int) -> Steps[list[int]]:
    """For a task that cannot predict yet."""
    centre = embeddings.mean(0)
    points, taught = (normalize(rows - centre, eps=1e-3) for rows in (embeddings, taught))
    return _cover(points, taught, torch.ones_like(points[:, 0]), limit)


def choose(state: TaskState, keys: Tensor, scores: Tensor, limit: int) -> Steps[list[int]]:
    """`scores` are the present probabilities, [texts, labels]."""
    assert state.memory
    sure = torch.maximum(scores, 1 - scores).amin(1) if state.kind == "multilabel" else scores.amax(1)
    taught = state.memory.keys[state.memory.columns["is_example"]]
    return _cover(TaskMetric.of(state.weights)(keys), taught, 1 - sure + _LEAST_DOUBT, limit)


def _cover(points: Tensor, taught: Tensor, worth: Tensor, limit: int) -> Steps[list[int]]:
    """Greedy facility location, on each point's nearest neighbours."""
    found, covered = [], []
    for part in points.split(_ROWS_AT_ONCE):
        found.append((part @ points.T).topk(min(_NEIGHBOURS, len(points))))
        covered.append(torch.cat([part @ taught.T, part[:, :1] * 0], dim=1).amax(1))
        yield None
    cosines, rows = (torch.cat(columns) for columns in zip(*found, strict=True))
    cover, worth = torch.cat(covered), worth[rows]
    chosen: list[int] = []
    for _ in range(min(limit, len(points))):
        gains = ((cosines - cover[rows]).clamp(min=0) * worth).sum(1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        cover = torch.maximum(cover, points @ points[chosen[-1]])
        yield None
    return chosen
