"""The base model: a causal language model that also reads the predicted value V̂."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from memiml_core.backbones import Tokenizer, load_language_model
from memiml_core.config import GeneratorConfig
from memiml_core.dialogue.transcript import VOICE, Scribe
from memiml_core.linear import add_lora
from memiml_core.packing import Span, positions

# Each marker starts as a line break plus a word of about its meaning, in the order of `MARKERS`.
_MARKER_HINTS = ("\n", "-", " You", " Me")


@dataclass(frozen=True)
class Pass:
    """One sequence's share of a forward pass."""

    ids: Sequence[int]
    outputs: Sequence[int]
    """The positions in `ids` whose next token is wanted."""
    values: Tensor | None = None
    """V̂ for each output, [outputs, value size]. None when there is no memory."""
    start: int = 0
    cache: Tensor | None = None


class Output(NamedTuple):
    hidden: Tensor
    """[outputs, width]"""
    logits: Tensor
    """[outputs, vocabulary]"""


class LanguageModel(nn.Module):
    """V̂ enters twice: as a soft token where the reply starts, and as a gated shift of each output state."""

    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        self.scribe = Scribe(Tokenizer(config.language_model), config.context_tokens)
        self.backbone = load_language_model(config.language_model)
        add_lora(self.backbone, config.language_model.lora_rank)
        self.width: int = self.backbone.config.hidden_size
        self.value_size = config.value_size
        embeddings = self.backbone.get_input_embeddings().weight
        hints = [self.scribe.tokenizer.encode(hint)[-1] for hint in _MARKER_HINTS]
        self.markers = nn.Parameter(0.7 * embeddings[self.scribe.end_of_turn] + 0.3 * embeddings[hints])
        self.soft_token = nn.Linear(config.value_size, self.width, bias=False)
        self.value_gate = nn.Linear(self.width, 1)
        self.value_words = nn.Linear(config.value_size, self.width, bias=False)
        for parameter in (*self.soft_token.parameters(), *self.value_gate.parameters()):
            nn.init.zeros_(parameter)

    def logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.backbone.get_output_embeddings()(states).float()
        return logits

    def new_cache(self, capacity: int) -> Tensor:
        """Room for one sequence's attention keys and values."""
        shape = self.backbone.config
        head_size = getattr(shape, "head_dim", None) or self.width // shape.num_attention_heads
        return self.markers.new_empty(shape.num_hidden_layers, 2, shape.num_key_value_heads, capacity, head_size)

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        device = self.markers.device
        ids = torch.tensor([token for p in passes for token in p.ids], device=device)
        offsets = [0]
        for p in passes:
            offsets.append(offsets[-1] + len(p.ids))
        wanted = [offset + output for offset, p in zip(offsets, passes, strict=False) for output in p.outputs]
        outputs = torch.tensor(wanted, dtype=torch.long, device=device)
        values = torch.cat(
            [self.markers.new_zeros(len(p.outputs), self.value_size) if p.values is None else p.values for p in passes]
        )
        words = self.backbone.get_input_embeddings()(ids.clamp(min=0)).float()
        inputs = torch.where(ids[:, None] < 0, self.markers[(-1 - ids).clamp(min=0)], words)
        inputs = inputs.index_add(0, outputs, self.soft_token(values).float() * (ids[outputs] == VOICE)[:, None])
        spans = [Span(len(p.ids), p.start, p.cache) for p in passes]
        states = self.backbone.base_model(
            inputs_embeds=inputs[None], position_ids=positions(spans, device), use_cache=False, spans=spans
        ).last_hidden_state[0, outputs]
        hidden = layer_norm(states.float(), (self.width,))
        logits = self.logits(states + (self.value_gate(hidden) / 10) * self.value_words(values))
        sizes = [len(p.outputs) for p in passes]
        return [Output(*pair) for pair in zip(hidden.split(sizes), logits.split(sizes), strict=True)]
