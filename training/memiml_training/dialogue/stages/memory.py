"""Stage three, Algorithm 1: meta-trains the inner loop, the token memory and ω, on cached activations.

Its speakers must be ones that the language model did not train on, or the gate learns that the model needs no help.
"""

import math
import random
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from memiml_core.dialogue.model.head import AdaptiveHead
from memiml_core.dialogue.model.token_memory import TokenPredictor, TokenReader
from memiml_core.dialogue.voice import VoiceLearner
from memiml_training.dialogue.activations import Activations, ObservedTask, token_losses
from memiml_training.dialogue.episodes import Curriculum
from memiml_training.engine.recipe import MetaSchedule
from memiml_training.engine.stages import Figures, Run, trainable

_POSITIONS = 160
_SAMPLE = 20_000


class MemoryStage:
    """Reading the speakers takes longer than training on them, so it waits until a step needs them."""

    def __init__(self, activations: Activations, curriculum: Curriculum) -> None:
        self._activations, self._curriculum = activations, curriculum
        self._weights = [weight for weight, _ in curriculum.training]

    @cached_property
    def _training(self) -> list[list[ObservedTask]]:
        return [self._activations.of(episodes) for _, episodes in self._curriculum.training]

    @cached_property
    def _validation(self) -> dict[str, list[ObservedTask]]:
        return {name: self._activations.of(episodes) for name, episodes in self._curriculum.validation.items()}

    def fit(self, run: Run, learner: VoiceLearner, schedule: MetaSchedule, afresh: bool = True) -> None:
        """`afresh` gives new weights to all that this stage trains. Projections start along the principal axes."""
        network, width = learner.network, learner.model.width
        if afresh:
            torch.manual_seed(run.seed)
            network.theta.head = AdaptiveHead(width, network.config.head_rank, network.config.inner_loop)
            network.theta.reader, network.omega = TokenReader(width, network.config), TokenPredictor(network.config)
            network.to(learner.device)

        def start() -> None:
            states = torch.cat([c["hidden"] for tasks in self._training for task in tasks for c in task.support])
            for layer in (network.theta.reader.projection, network.theta.head.projection) if afresh else ():
                _start_at_principal_axes(layer, states[:: 1 + len(states) // _SAMPLE].float())

        def loss(_: int, rng: random.Random) -> Tensor:
            task = rng.choice(rng.choices(self._training, self._weights)[0])
            return token_losses(learner, task.thinned(rng, _POSITIONS), schedule.second_order).sum() / _POSITIONS

        def validate() -> Figures:
            return {
                f"{name} perplexity": _perplexity(learner, tasks) for name, tasks in self._validation.items() if tasks
            }

        run.depends_on(network.config)
        weights = trainable(head=network.theta.head, reader=network.theta.reader, omega=network.omega)
        # The projections have most of the weights, and would soon fit the training speakers.
        run.stage("meta", schedule, weights, loss, validate, lambda name: 0.05 if "projection" in name else 1.0, start)


def _perplexity(learner: VoiceLearner, tasks: Sequence[ObservedTask]) -> float:
    return math.exp(torch.cat([token_losses(learner, task) for task in tasks]).mean())


def _start_at_principal_axes(layer: nn.Linear, states: Tensor) -> None:
    mean, deviation = states.mean(0), states.std(0) + 1e-3
    variances, axes = torch.linalg.eigh(((states - mean) / deviation).T.cov())
    count = min(layer.out_features, len(variances))
    # Half-way to whitening: the first axes would otherwise decide every distance.
    weight = (axes[:, -count:] * variances[-count:].clamp(min=1e-3) ** -0.25).T / deviation
    weight *= 0.03 / weight.std()
    layer.weight.data[:count], layer.bias.data[:count] = weight, -weight @ mean
