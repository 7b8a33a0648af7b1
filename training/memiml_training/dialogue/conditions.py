"""The baselines and ablations. Each changes what one trained model is given or does; none is trained anew."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from memiml_core.dialogue.model.network import GeneratorNetwork
from memiml_core.method.memory import Memory, Neighbours
from memiml_core.runtime.state import TaskState

Recall = Callable[[GeneratorNetwork, Memory, Tensor], tuple[Neighbours, Tensor | None]]


def _without_value(network: GeneratorNetwork, memory: Memory, queries: Tensor) -> tuple[Neighbours, None]:
    return memory.read(queries, network.config.memory.neighbours), None


def _everything(network: GeneratorNetwork, memory: Memory, queries: Tensor) -> tuple[Neighbours, None]:
    rows = torch.arange(len(memory.slots), device=queries.device)[None]
    return Neighbours(rows, queries.new_zeros(rows.shape)), None


def _at_random(network: GeneratorNetwork, memory: Memory, queries: Tensor) -> tuple[Neighbours, Tensor]:
    every = memory.read(queries, len(memory.slots))
    seeded = torch.Generator().manual_seed(int(every.rows[0, 0]))
    drawn = torch.randperm(len(memory.slots), generator=seeded)[: network.config.memory.neighbours]
    reading = Neighbours(every.rows[:, drawn], every.squared_distances[:, drawn])
    with patch.object(memory, "read", lambda *_: reading):
        return GeneratorNetwork.recall(network, memory, queries)


def _mean_value(network: GeneratorNetwork, memory: Memory, queries: Tensor) -> tuple[Neighbours, Tensor]:
    reading = memory.read(queries, network.config.memory.neighbours)
    return reading, memory.columns["values"][reading.rows].mean(1)


def _global_value(network: GeneratorNetwork, memory: Memory, queries: Tensor) -> tuple[Neighbours, Tensor]:
    return memory.read(queries, network.config.memory.neighbours), network.omega(queries, network.omega.output)


def _without_inner_loop(own: TaskState, other: TaskState) -> TaskState:
    return replace(own, weights={"habits": own.weights["habits"]})


@dataclass(frozen=True)
class Condition:
    state: Callable[[TaskState, TaskState], TaskState] = lambda own, other: own
    """The state to reply from, given the speaker's own and another's."""
    config: dict[str, Any] = field(default_factory=dict)
    recall: Recall = GeneratorNetwork.recall
    versus: str = "own"
    replies: bool = True
    """Whether it is scored on its replies, as well as by perplexity."""

    @contextmanager
    def applied(self, network: GeneratorNetwork) -> Iterator[None]:
        with (
            patch.object(network, "config", network.config.model_copy(update=self.config)),
            patch.object(network, "recall", lambda memory, queries: self.recall(network, memory, queries)),
        ):
            yield


_NO_MEMORY = {"quote_lines": False, "hints": 0}
FINE_TUNING = "fine-tuning"
CONDITIONS = {
    "own": Condition(),
    "another-user": Condition(lambda own, other: other),
    "no-support": Condition(lambda own, other: replace(_without_inner_loop(own, other), memory=None), _NO_MEMORY),
    FINE_TUNING: Condition(lambda own, other: replace(own, memory=None), _NO_MEMORY),
    "maml": Condition(lambda own, other: replace(own, memory=None), _NO_MEMORY),
    "pasted": Condition(_without_inner_loop, {"quote_lines": True, "most_quotes": 128, "hints": 0}, _everything),
    "no-similarity-search": Condition(recall=_at_random),
    "no-value-predictor": Condition(recall=_mean_value),
    "no-local-adaptation": Condition(recall=_global_value),
    "no-inner-loop": Condition(_without_inner_loop),
    "no-value": Condition(recall=_without_value),
    "own-value": Condition(config=_NO_MEMORY, versus="maml", replies=False),
    "shuffled-value": Condition(
        lambda own, other: replace(own, memory=other.memory), _NO_MEMORY, versus="own-value", replies=False
    ),
}
"""The last two switch the retrieved text off and keep the speaker's θ′, so they differ from `maml` in V̂ alone."""
