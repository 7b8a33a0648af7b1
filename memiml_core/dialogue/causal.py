"""The default base model: a causal language model that also reads the predicted value V̂."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from memiml_core.backbones import load_language_model
from memiml_core.config import GeneratorConfig
from memiml_core.dialogue.language_model import LanguageModel, Output, Pass
from memiml_core.dialogue.transcript import VOICE
from memiml_core.packing import Span, packed


class CausalModel(LanguageModel):
    """V̂ enters twice: as a soft token where the reply starts, and as a gated shift of each output state."""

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
        soft_tokens = self.soft_token(values).float() * (ids[outputs] == VOICE)[:, None]
        inputs = self.embed(ids).index_add(0, outputs, soft_tokens)
        spans = [Span(len(p.ids), p.start, p.cache) for p in passes]
        states = self.backbone.base_model(
            inputs_embeds=inputs[None], use_cache=False, **packed(spans, device)
        ).last_hidden_state[0, outputs]
        hidden = layer_norm(states.float(), (self.width,))
        logits = self.logits(states + (self.value_gate(hidden) / 10) * self.value_words(values))
        sizes = [len(p.outputs) for p in passes]
        return [Output(*pair) for pair in zip(hidden.split(sizes), logits.split(sizes), strict=True)]
