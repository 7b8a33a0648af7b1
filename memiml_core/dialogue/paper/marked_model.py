"""What the paper's two base models share: speakers marked by learned embeddings, and V̂ as an input."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from memiml_core.backbones.lora import add_lora
from memiml_core.dialogue.model.language_model import LanguageModel, Pass
from memiml_core.dialogue.paper.transcript import MarkedPromptBuilder
from memiml_core.types.config import GeneratorConfig

# A marker starts as the end of a turn plus a word of about its meaning, in the order of `MARKERS` and `GRADES`.
_MARKER_WORDS = ("\n", "-", " You", " Me")
_GRADE_WORDS = (" unrelated", " Also", " Maybe", " Hint", " Answer")


class MarkedModel(LanguageModel):
    def __init__(self, config: GeneratorConfig, backbone: Any) -> None:
        super().__init__(config.language_model, backbone)
        self.prompt_builder = MarkedPromptBuilder(self.tokenizer, config.context_tokens)
        add_lora(backbone, config.language_model.lora_rank)
        self.value_size = config.value_size
        self.markers = self._new_markers(_MARKER_WORDS)
        self.grades = self._new_markers(_GRADE_WORDS) if config.hints else None
        self.soft_token = nn.Linear(config.value_size, self.width, bias=False)
        nn.init.zeros_(self.soft_token.weight)
        self.value_words = nn.Linear(config.value_size, self.width, bias=False)

    def embed(self, ids: Tensor) -> Tensor:
        markers = self.markers if self.grades is None else torch.cat([self.markers, self.grades])
        words = self.backbone.get_input_embeddings()(ids.clamp(min=0)).float()
        return torch.where(ids[..., None] < 0, markers[(-1 - ids).clamp(min=0)], words)

    def values_of(self, inputs: Pass) -> Tensor:
        count = len(inputs.outputs)
        return (
            self.markers.new_zeros(count, self.value_size) if inputs.values is None else inputs.values.expand(count, -1)
        )

    def _new_markers(self, words: Sequence[str]) -> nn.Parameter:
        embeddings, end = self.backbone.get_input_embeddings().weight, self.tokenizer.end_of_turn
        ids = [[end, *self.tokenizer.encode(word)][-1] for word in words]
        return nn.Parameter(0.7 * embeddings[end] + 0.3 * embeddings[ids])
