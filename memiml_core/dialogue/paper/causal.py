"""A causal language model that also reads the predicted value V̂."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from memiml_core.backbones.loading import load_language_model
from memiml_core.dialogue.model.language_model import Output, Pass, split_outputs
from memiml_core.dialogue.paper.marked_model import MarkedModel
from memiml_core.dialogue.paper.transcript import VOICE
from memiml_core.types.config import GeneratorConfig


class CausalModel(MarkedModel):
    """V̂ enters twice: as a soft token on each of the voice's markers, and as a gated shift of each output state."""

    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__(config, load_language_model(config.language_model))
        self.value_gate = nn.Linear(self.width, 1)
        for parameter in self.value_gate.parameters():
            nn.init.zeros_(parameter)

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        ids, values = self.ids_of(passes), torch.cat([self.values_of(p) for p in passes])
        inputs = self.embed(ids)
        if voices := [value for p in passes if VOICE in p.ids for value in self._at_voices(p)]:
            inputs = inputs.index_add(0, (ids == VOICE).nonzero()[:, 0], self.soft_token(torch.stack(voices)).float())
        states = self.states(passes, inputs).float()
        hidden = layer_norm(states, (self.width,))
        return split_outputs(
            passes, hidden, self.logits(states + self.value_gate(hidden) / 10 * self.value_words(values))
        )

    def _at_voices(self, inputs: Pass) -> list[Tensor]:
        """Earlier turns take the reply's V̂ too."""
        value = self.markers.new_zeros(self.value_size) if inputs.values is None else inputs.values[0]
        return [value] * inputs.ids.count(VOICE)
