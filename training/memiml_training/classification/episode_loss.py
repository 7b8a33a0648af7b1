"""One task of Algorithm 1 on cached keys, through the networks' own `fit` and `score`."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, normalize

from memiml_core.classification.fitting.support import Meaning, Support, multi_hot
from memiml_core.classification.model.fine_tuned import FineTunedClassifier
from memiml_core.classification.model.imitating import ImitatingClassifier
from memiml_core.classification.model.network import LabellerNetwork, Queries
from memiml_core.classification.texts.emoji_names import with_emoji_named
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.memory import Slot
from memiml_core.runtime.state import TaskState
from memiml_core.types import steps
from memiml_training.classification.episodes import Episode
from memiml_training.engine.encoding import encode
from memiml_training.engine.stages import Run
from memiml_training.engine.state_memo import remembered_states

_MISSED_TAG_COST = 1.7
"""Beside that of a wrong tag. F1 is highest where tags are given from a probability of about 0.37, not 0.5."""


class KeyTable:
    """A frozen key network's keys, by text."""

    def __init__(self, run: Run, network: KeyNetwork, spells_emoji: bool) -> None:
        self._run, self._network, self._spells_emoji = run, network, spells_emoji
        self._keys: dict[str, Tensor] = {}

    def add(self, texts: Iterable[str]) -> None:
        if new := sorted(set(texts) - self._keys.keys()):
            inputs = [self._network.windows(with_emoji_named(t) if self._spells_emoji else t)[0] for t in new]
            with remembered_states(self._network, self._run.cache_folder("states")):
                self._keys.update(zip(new, encode(self._run, self._network, inputs), strict=True))

    def __getitem__(self, texts: Iterable[str]) -> Tensor:
        keys = [self._keys[text] for text in texts]
        return torch.stack(keys) if keys else torch.zeros(0, self._network.size, device=self._run.device)


class Outcome(NamedTuple):
    loss: Tensor
    """L^base of the interpolated prediction, which trains θ."""
    reconstruction: Tensor
    """L^rec, which trains ω."""
    accuracy: float
    """For a multi-label task, micro-averaged F1."""


class Answered(NamedTuple):
    state: TaskState
    queries: Queries
    probabilities: Tensor
    targets: Tensor
    """Like `probabilities`, [queries, labels]"""


def answer_episode(network: LabellerNetwork, keys: KeyTable, episode: Episode, second_order: bool = False) -> Answered:
    slots = [Slot("", text, labels) for text, labels in episode.support.items()]
    meanings = {
        label: Meaning(Slot("", "", (label,)), texts[-1], normalize(keys[texts].mean(0), dim=0), len(texts) > 1)
        for label, texts in episode.meanings.items()
    }
    support = Support.of(episode.kind, slots, keys[episode.support], meanings, keys[episode.pile])
    state = steps.run(network.fit(support, second_order))  # Lines 6, 7 and 9.
    if "prior" in state.weights:
        # The queries are balanced whatever the pile is, so θ would learn to undo the labels' shares.
        state.weights["prior"].zero_()
    neighbours = network.config.memory.neighbours
    queries = Queries.of(state, list(episode.queries), keys[episode.queries], neighbours)  # Lines 11 and 12.
    probabilities = network.score(state, queries)  # Lines 13 to 15.
    targets = multi_hot(list(episode.queries.values()), state.labels).to(probabilities)
    return Answered(state, queries, probabilities, targets)


def run_episode(network: LabellerNetwork, keys: KeyTable, episode: Episode, second_order: bool = False) -> Outcome:
    state, queries, probabilities, targets = answer_episode(network, keys, episode, second_order)
    query_weights = targets @ targets.new_tensor([episode.label_weights.get(label, 1.0) for label in state.labels])

    def loss(predicted: Tensor, weights: Tensor) -> Tensor:
        if episode.kind == "multilabel":
            costs = 1 + (_MISSED_TAG_COST - 1) * targets
            return (
                binary_cross_entropy(predicted.clamp(1e-6, 1 - 1e-6), targets, costs, reduction="sum")
                / len(targets)
                / 3
            )
        return -((predicted + 1e-7).log() * targets).sum(1) @ weights / weights.sum()

    reconstruction = probabilities.new_zeros(())
    if isinstance(network, ImitatingClassifier | FineTunedClassifier):
        # Line 8. ω's output rows are the support's class means, so its loss is measured on the queries.
        reconstruction = loss(network.omega.globally(state, queries.points), torch.ones_like(query_weights))
    if episode.kind == "multilabel":
        chosen = probabilities >= 0.5
        accuracy = 2 * (chosen * targets).sum() / (chosen.sum() + targets.sum()).clamp(min=1)
    else:
        accuracy = targets.gather(1, probabilities.argmax(1, keepdim=True))[:, 0] @ query_weights / query_weights.sum()
    return Outcome(loss(probabilities, query_weights), reconstruction, accuracy.item())
