"""What the two base models share: their input, their output and their markers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from memiml_core.backbones.loading import Tokenizer
from memiml_core.backbones.lora import add_lora
from memiml_core.dialogue.prompt.transcript import PromptBuilder
from memiml_core.types.config import GeneratorConfig
from memiml_core.types.steps import Steps, call

UserWeights = Mapping[str, Tensor]
"""θ′, as the inner loop left it. Empty for θ itself."""

_TOKEN_COST = 8
# A marker starts as the end of a turn plus a word of about its meaning, in the order of `MARKERS` and `GRADES`.
_MARKER_WORDS = ("\n", "-", " You", " Me")
_GRADE_WORDS = (" unrelated", " Also", " Maybe", " Hint", " Answer")


@dataclass(frozen=True)
class Pass:
    """One sequence's share of a forward pass."""

    ids: Sequence[int]
    outputs: Sequence[int]
    """The positions in `ids` whose next token is wanted."""
    values: Tensor | None = None
    """V̂ for each output, [outputs, value size], or one row if there are none. None when there is no memory."""
    start: int = 0
    cache: Tensor | None = None
    user: UserWeights = field(default_factory=dict)


class Output(NamedTuple):
    hidden: Tensor
    """[outputs, width]"""
    logits: Tensor
    """[outputs, vocabulary]"""


def run_passes(infer: Callable[[Sequence[Pass]], list[Output]], passes: Sequence[Pass]) -> Steps[list[Output]]:
    return call(infer, passes, _TOKEN_COST * sum(len(p.ids) + 1 for p in passes))


class LanguageModel(nn.Module):
    def __init__(self, config: GeneratorConfig, backbone: Any) -> None:
        super().__init__()
        self.prompt_builder = PromptBuilder(Tokenizer(config.language_model), config.context_tokens)
        self.backbone = backbone
        add_lora(backbone, config.language_model.lora_rank)
        self.width: int = backbone.config.hidden_size
        self.value_size = config.value_size
        self.markers = self._new_markers(_MARKER_WORDS)
        self.grades = self._new_markers(_GRADE_WORDS) if config.hints else None
        self.soft_token = nn.Linear(config.value_size, self.width, bias=False)
        nn.init.zeros_(self.soft_token.weight)
        self.value_words = nn.Linear(config.value_size, self.width, bias=False)

    def new_cache(self, capacity: int) -> Tensor:
        """Room for what later passes need of a sequence's first `capacity` tokens."""
        raise NotImplementedError

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.backbone.get_output_embeddings()(states).float()
        return logits

    def embed(self, ids: Tensor) -> Tensor:
        markers = self.markers if self.grades is None else torch.cat([self.markers, self.grades])
        words = self.backbone.get_input_embeddings()(ids.clamp(min=0)).float()
        return torch.where(ids[..., None] < 0, markers[(-1 - ids).clamp(min=0)], words)

    def values_of(self, inputs: Pass) -> Tensor:
        count = len(inputs.outputs)
        return self.markers.new_zeros(count, self.value_size) if inputs.values is None else inputs.values[:count]

    def _new_markers(self, words: Sequence[str]) -> nn.Parameter:
        embeddings, end = self.backbone.get_input_embeddings().weight, self.prompt_builder.end_of_turn
        ids = [[end, *self.prompt_builder.tokenizer.encode(word)][-1] for word in words]
        return nn.Parameter(0.7 * embeddings[end] + 0.3 * embeddings[ids])
