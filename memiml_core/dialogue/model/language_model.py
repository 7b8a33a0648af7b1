"""What every language model takes and returns, and how its forward passes are scheduled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from memiml_core.backbones.caches import Cache, CachePool
from memiml_core.backbones.loading import Tokenizer
from memiml_core.backbones.packing import Branch, Span, packed
from memiml_core.dialogue.prompt.exchanges import squeeze
from memiml_core.types.config import BackboneConfig
from memiml_core.types.steps import Steps, call

UserWeights = Mapping[str, Tensor]
"""θ′, as the inner loop left it. Empty for θ itself."""

_WEIGHTS_PER_COST = 20_000_000
"""A language model of this many weights reads a token in the time that the key network does: the unit of cost."""
_CHUNK_COST, _SHORTEST_CHUNK, _GPU_CHUNK = 1536, 32, 2048


@dataclass(frozen=True)
class Pass:
    """One sequence's share of a forward pass."""

    ids: Sequence[int]
    outputs: Sequence[int]
    """The positions in `ids` whose next token is wanted."""
    values: Tensor | None = None
    """The paper's V̂, [1, value size]. None when there is no memory."""
    start: int = 0
    cache: Cache | None = None
    user: UserWeights = field(default_factory=dict)
    branches: tuple[Branch, ...] = ()
    """See `Span`."""
    lane: int = 0
    """Which of the cache's replies it continues."""

    def __post_init__(self) -> None:
        """Makes room in the cache now, so that its row no longer moves while a batch is put together."""
        if self.cache:
            self.cache.reserve(self.start + len(self.ids))


class Output(NamedTuple):
    hidden: Tensor
    """[outputs, width]"""
    logits: Tensor
    """[outputs, vocabulary]"""


class Voice(NamedTuple):
    """What makes the next token a voice's own, in one conversation."""

    user: UserWeights
    cosines: Tensor
    """Between the message being answered and each exchange that has token slots."""


Infer = Callable[[Sequence[Pass]], list[Output]]


class TurnTokenizer(Tokenizer):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config)
        # Messages are put on one line, so a line break can only be the end of a turn.
        line_break = self.encode("\n")[-1:]
        has_line_break = self.decode(line_break) == "\n"
        self.end_of_turn: int = line_break[0] if has_line_break else self.pretrained.eos_token_id

    def tokens(self, message: str) -> list[int]:
        return self.encode(" " + squeeze(message))


class LanguageModel(nn.Module):
    """A causal language model. The paper's two models extend it."""

    def __init__(self, config: BackboneConfig, backbone: Any) -> None:
        super().__init__()
        self.tokenizer, self.backbone = TurnTokenizer(config), backbone
        self.width: int = backbone.config.hidden_size
        self.token_cost = max(1, round(backbone.num_parameters(exclude_embeddings=True) / _WEIGHTS_PER_COST))
        self.dtype = torch.float32
        """Of the states between layers, and of the caches."""
        self.pools: dict[object, CachePool] = {}

    @property
    def device(self) -> torch.device:
        device: torch.device = self.backbone.get_input_embeddings().weight.device
        return device

    @property
    def pool(self) -> CachePool:
        if (key := (self.dtype, self.device)) not in self.pools:
            self.pools[key] = CachePool(*self.cache_shape(), *key)
        return self.pools[key]

    def cache_shape(self) -> tuple[int, Sequence[int]]:
        """What later passes need of a token: how many parts, and the shape of each."""
        shape = self.backbone.config
        head_size = getattr(shape, "head_dim", None) or self.width // shape.num_attention_heads
        return 2 * shape.num_hidden_layers, (shape.num_key_value_heads, head_size)

    def new_cache(self, tokens: int) -> Cache:
        """With room for so many tokens at first. It grows as needed."""
        return Cache(self.pool, tokens)

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        states = self.states(passes, self.backbone.get_input_embeddings()(self.ids_of(passes)))
        return split_outputs(passes, states.float(), self.logits(states))

    def ids_of(self, passes: Sequence[Pass]) -> Tensor:
        return torch.tensor([token for p in passes for token in p.ids], device=self.device)

    def states(self, passes: Sequence[Pass], embeddings: Tensor) -> Tensor:
        """The last layer's states at the passes' outputs, [outputs, width]."""
        offsets = accumulate((len(p.ids) for p in passes), initial=0)
        wanted = [offset + output for offset, p in zip(offsets, passes, strict=False) for output in p.outputs]
        layout = packed([Span(len(p.ids), p.start, p.cache, p.branches, p.lane) for p in passes], self.device)
        result = self.backbone.base_model(inputs_embeds=embeddings[None].to(self.dtype), use_cache=False, **layout)
        states: Tensor = result.last_hidden_state[0, torch.tensor(wanted, dtype=torch.long, device=self.device)]
        return states

    def logits(self, states: Tensor) -> Tensor:
        if not len(states):  # The output layer is a seventh of the weights, and would be read all the same.
            return states.new_zeros(0, self.backbone.config.vocab_size).float()
        logits: Tensor = self.backbone.get_output_embeddings()(states).float()
        return logits

    def cost_of(self, passes: Sequence[Pass]) -> int:
        return self.token_cost * sum(len(p.ids) + 1 for p in passes)

    def run(self, infer: Infer, passes: Sequence[Pass]) -> Steps[list[Output]]:
        return call(infer, passes, self.cost_of(passes))

    def chunks(self, whole: Pass) -> list[Pass]:
        """A long pass in parts of nearly equal length, so that other work can run in between. It needs a cache."""
        size = max(_SHORTEST_CHUNK, _CHUNK_COST // self.token_cost) if self.device.type == "cpu" else _GPU_CHUNK
        size = -(-len(whole.ids) // -(-len(whole.ids) // size))
        return [
            replace(
                whole,
                ids=whole.ids[start : start + size],
                outputs=[position - start for position in whole.outputs if start <= position < start + size],
                start=whole.start + start,
            )
            for start in range(0, len(whole.ids), size)
        ]

    def read(self, infer: Infer, whole: Pass) -> Steps[Output]:
        parts = []
        for chunk in self.chunks(whole):
            parts += yield from self.run(infer, [chunk])
        return concatenated(parts)


def concatenated(outputs: Sequence[Output]) -> Output:
    return outputs[0] if len(outputs) == 1 else Output(*(torch.cat(column) for column in zip(*outputs, strict=True)))


def split_outputs(passes: Sequence[Pass], hidden: Tensor, logits: Tensor) -> list[Output]:
    sizes = [len(p.outputs) for p in passes]
    return [Output(*pair) for pair in zip(hidden.split(sizes), logits.split(sizes), strict=True)]
