"""Runs the key network over many texts during training."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from memiml_core.method.keys import KeyNetwork, Tokens
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Run

_BATCH = 48


def batched_states(run: Run, network: KeyNetwork, inputs: Sequence[Tokens]) -> Iterator[list[Tensor]]:
    """The inputs' token states, a batch at a time and in order, with no gradient."""
    for start in track(range(0, len(inputs), _BATCH), "encoding"):
        with torch.no_grad(), run.autocast():
            states = network.states(inputs[start : start + _BATCH])
        yield states


def encode(run: Run, network: KeyNetwork, inputs: Sequence[Tokens]) -> Tensor:
    return torch.cat([network.pool(states).detach() for states in batched_states(run, network, inputs)])


def centre_keys(run: Run, network: KeyNetwork, inputs: Sequence[Tokens]) -> None:
    """Starts the key network's centre at the mean raw embedding of the inputs."""
    network.centre.data.zero_()
    embeddings = [network.embed(states) for states in batched_states(run, network, inputs)]
    network.centre.data.copy_(torch.cat(embeddings).mean(0))
