"""Whether a text is of the kind that a task was taught: the basis of `abstain`."""

from torch import Tensor

from memiml_core.classification.difficulty import nearest_others
from memiml_core.classification.network import Queries
from memiml_core.classification.support import Support
from memiml_core.state import TaskState


def familiarity(state: TaskState, queries: Queries) -> Tensor:
    return 1 - queries.reading.squared_distances[:, 0] / 2


def familiarity_floor(support: Support, state: TaskState) -> dict[str, Tensor]:
    assert state.memory
    return {"familiarity_floor": nearest_others(state.memory.keys)[0].quantile(0.05)}
