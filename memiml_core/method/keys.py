"""The key network (Section 4.1): a frozen encoder that turns a text into a unit vector."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from memiml_core.backbones.loading import Tokenizer, load_encoder
from memiml_core.backbones.lora import add_lora
from memiml_core.backbones.packing import Span, packed
from memiml_core.types.config import KeyConfig

Tokens = list[int]


class EncoderShape(NamedTuple):
    width: int
    first_position: int


class KeyNetwork(nn.Module):
    """Stage one tunes its LoRA weights, centre and readout; nothing changes them afterwards.

    The paper's key is the [CLS] state. Sentence encoders are pretrained for the mean of the token states,
    so by default a key starts with that. The readout's features follow: they hold what stage one teaches, such as
    sentiment, so that the embedding can stay good for subjects that stage one never saw.
    """

    def __init__(self, config: KeyConfig, shape: EncoderShape | None = None) -> None:
        """Given the encoder's `shape`, it loads no encoder: the caller sets `exported`."""
        super().__init__()
        self.config = config
        self.tokenizer = Tokenizer(config.backbone)
        self.encoder: Any = None
        if shape is None:
            self.encoder = load_encoder(config.backbone)
            add_lora(self.encoder, config.backbone.lora_rank)
            # RoBERTa-style models number positions from after their padding index.
            first_position = getattr(self.encoder.embeddings, "padding_idx", -1) + 1
            shape = EncoderShape(self.encoder.config.hidden_size, first_position)
        self.width, self.first_position = shape
        self.size = self.width + config.readout_size
        # Raw embeddings all point much the same way; removing that direction spreads the keys out.
        self.centre = nn.Parameter(torch.zeros(self.width))
        self.readout = (
            nn.Sequential(nn.Linear(2 * self.width, self.width), nn.GELU(), nn.Linear(self.width, config.readout_size))
            if config.readout_size
            else None
        )
        self._prefix_ids = {
            prefix: [self.tokenizer.pretrained.cls_token_id, *self.tokenizer.encode(prefix)]
            for prefix in (config.query_prefix, config.line_prefix)
        }
        self._suffix_ids = [self.tokenizer.pretrained.sep_token_id]
        self.form = "fp32"
        """The precision in which the encoder runs."""
        self.exported: Callable[[Sequence[Tokens]], list[Tensor]] | None = None
        """A faster form of the encoder, whose states are the same to the last bit in any batch."""
        self.for_queries: Callable[[Sequence[Tokens]], list[Tensor]] | None = None
        """One that is faster still, since it need not promise that."""

    def windows(self, text: str, prefix: str | None = None) -> list[Tokens]:
        """The text as one or more inputs of nearly equal length, each of which fits the encoder's window."""
        return self.cut(self.tokenizer.encode(text), self.config.window, prefix)

    def cut(self, ids: Tokens, length: int, prefix: str | None = None) -> list[Tokens]:
        """Inputs that hold at most `length` of the ids each."""
        prefix_ids = self._prefix_ids[self.config.query_prefix if prefix is None else prefix]
        count = max(1, -(-len(ids) // length))
        cuts = [len(ids) * i // count for i in range(count + 1)]
        return [prefix_ids + ids[cuts[i] : cuts[i + 1]] + self._suffix_ids for i in range(count)]

    def states(self, inputs: Sequence[Tokens], encoder: Callable[..., Any] | None = None) -> list[Tensor]:
        """The last layer's token states, [length, width] for each input. `encoder` replaces `self.encoder`."""
        if self.exported and not encoder:
            return self.exported(inputs)
        order = sorted(range(len(inputs)), key=lambda i: len(inputs[i]))
        spans = [Span(len(inputs[i]), self.first_position) for i in order]
        ids = torch.tensor([[token for i in order for token in inputs[i]]], device=self.centre.device)
        output = (encoder or self.encoder)(input_ids=ids, **packed(spans, ids.device))
        pieces = output.last_hidden_state[0].float().split([span.length for span in spans])
        by_input = dict(zip(order, pieces, strict=True))
        return [by_input[i] for i in range(len(inputs))]

    def embed(self, states: Sequence[Tensor]) -> Tensor:
        """Centred unit embeddings, [inputs, width]."""
        pooled = [tokens[0] if self.config.pooling == "cls" else tokens.mean(0) for tokens in states]
        return self._centred(torch.stack(pooled))

    def pool(self, states: Sequence[Tensor]) -> Tensor:
        """Unit keys, [inputs, size]."""
        return self._keys(self.embed(states), torch.stack([tokens[0] for tokens in states]))

    def embeddings_of(self, keys: Tensor) -> Tensor:
        """Each key's embedding without the readout's features, as a unit vector."""
        return normalize(keys[:, : self.width])

    def forward(self, inputs: Sequence[Tokens]) -> Tensor:
        return self.pool(self.states(inputs))

    @torch.inference_mode()
    def rows(self, inputs: Sequence[Tokens]) -> list[Tensor]:
        """A key for each input: the function that the scheduler batches."""
        states = (self.for_queries or self.states)(inputs)
        if len(states) == 1:
            return [self.pool(states)[0]]
        # This is `pool`, in as many operator calls for many inputs as for two.
        tokens = torch.cat(states)
        starts = torch.tensor([0, *accumulate(map(len, states[:-1]))], device=tokens.device)
        pooled = firsts = tokens[starts]
        if self.config.pooling == "mean":
            pooled = embedding_bag(torch.arange(len(tokens), device=tokens.device), tokens, starts, mode="mean")
        return list(self._keys(self._centred(pooled), firsts))

    def _centred(self, pooled: Tensor) -> Tensor:
        return normalize(normalize(pooled) - self.centre)

    def _keys(self, embeddings: Tensor, first_states: Tensor) -> Tensor:
        if self.readout is None:
            return embeddings
        inputs = torch.cat([embeddings, normalize(first_states)], dim=1)
        features = self.readout(inputs * self.width**0.5) / self.config.readout_size**0.5
        # Detached, so that a loss on keys trains the encoder only through the readout.
        return normalize(torch.cat([embeddings.detach(), features], dim=1))
