"""The default base model: a causal language model that also reads the predicted value V̂."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from memiml_core.backbones.loading import load_language_model
from memiml_core.backbones.packing import Span, packed
from memiml_core.dialogue.model.language_model import LanguageModel, Output, Pass
from memiml_core.dialogue.prompt.transcript import VOICE
from memiml_core.types.config import GeneratorConfig


class CausalModel(LanguageModel):
    """V̂ enters twice: as a soft token on each of the voice's markers, and as a gated shift of each output state."""

    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__(config, load_language_model(config.language_model))
        self.value_gate = nn.Linear(self.width, 1)
        for parameter in self.value_gate.parameters():
            nn.init.zeros_(parameter)

    def new_cache(self, capacity: int) -> Tensor:
        """Attention's keys and values."""
        shape = self.backbone.config
        head_size = getattr(shape, "head_dim", None) or self.width // shape.num_attention_heads
        return self.markers.new_empty(shape.num_hidden_layers, 2, shape.num_key_value_heads, capacity, head_size)

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        device = self.markers.device
        ids = torch.tensor([token for p in passes for token in p.ids], device=device)
        offsets = accumulate((len(p.ids) for p in passes), initial=0)
        wanted = [offset + output for offset, p in zip(offsets, passes, strict=False) for output in p.outputs]
        outputs = torch.tensor(wanted, dtype=torch.long, device=device)
        values = torch.cat([self.values_of(p) for p in passes])
        inputs = self.embed(ids)
        if voices := [value for p in passes if VOICE in p.ids for value in self._at_voices(p)]:
            inputs = inputs.index_add(0, (ids == VOICE).nonzero()[:, 0], self.soft_token(torch.stack(voices)).float())
        spans = [Span(len(p.ids), p.start, p.cache) for p in passes]
        states = self.backbone.base_model(
            inputs_embeds=inputs[None], use_cache=False, **packed(spans, device)
        ).last_hidden_state[0, outputs]
        hidden = layer_norm(states.float(), (self.width,))
        logits = self.logits(states + (self.value_gate(hidden) / 10) * self.value_words(values))
        sizes = [len(p.outputs) for p in passes]
        return [Output(*pair) for pair in zip(hidden.split(sizes), logits.split(sizes), strict=True)]

    def _at_voices(self, inputs: Pass) -> list[Tensor]:
        """Earlier turns take the first reply's V̂, so a prompt looks like a dialogue in which every turn was scored."""
        values = self.markers.new_zeros(1, self.value_size) if inputs.values is None else inputs.values
        rows = {} if inputs.values is None else {position: row for row, position in enumerate(inputs.outputs)}
        return [values[rows.get(position, 0)] for position, token in enumerate(inputs.ids) if token == VOICE]
