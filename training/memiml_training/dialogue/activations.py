"""The frozen key network's outputs for training texts, each computed once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from memiml_core.method.keys import KeyNetwork
from memiml_training.engine.stages import Run


class Activations:
    def __init__(self, run: Run, network: KeyNetwork) -> None:
        self._run, self._network = run, network
        self._keys: dict[tuple[str, bool], Tensor] = {}
        self._states: dict[str, Tensor] = {}

    def cues(self, texts: Sequence[str]) -> Tensor:
        return self._encode(texts, as_lines=False)

    def lines(self, passages: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """The passages' keys and token states."""
        return self._encode(passages, as_lines=True), [self._states[passage] for passage in passages]

    def _encode(self, texts: Sequence[str], as_lines: bool) -> Tensor:
        if missing := [text for text in dict.fromkeys(texts) if (text, as_lines) not in self._keys]:
            prefix = self._network.config.line_prefix if as_lines else None
            with torch.no_grad(), self._run.autocast():
                states = self._network.states([self._network.windows(text, prefix)[0] for text in missing])
                keys = self._network.pool(states)
            for text, key, tokens in zip(missing, keys, states, strict=True):
                self._keys[text, as_lines] = key
                if as_lines:
                    self._states[text] = tokens.half()
        return torch.stack([self._keys[text, as_lines] for text in texts])
