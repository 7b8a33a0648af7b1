"""The paper's base model (Section 4.3): Decoder([V̂; Encoder(X)]), on a T5 backbone."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence

from memiml_core.backbones.loading import load_encoder_decoder
from memiml_core.dialogue.model.language_model import Output, Pass, split_outputs
from memiml_core.dialogue.paper.marked_model import MarkedModel
from memiml_core.dialogue.paper.transcript import VOICE
from memiml_core.types.config import GeneratorConfig

_LONGEST_SOURCE = 512


class _Reply(NamedTuple):
    source: list[int]
    """X: what stands before the reply's marker."""
    tokens: list[int]
    outputs: list[int]
    """Positions in the decoder's input."""
    value: Tensor
    stored: Tensor | None
    """The place of Encoder(X) in the cache."""
    is_encoded: bool


class EncoderDecoder(MarkedModel):
    """It takes the causal model's transcripts, and cuts each into one source and target for every reply."""

    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__(config, load_encoder_decoder(config.language_model))
        self._reach = _LONGEST_SOURCE if config.quote_lines else config.context_tokens + 3

    def cache_shape(self) -> tuple[int, Sequence[int]]:
        """Each token's id, then its encoder state. Replies are short, so the decoder reads them anew at each step."""
        return 1, (1 + self.width,)

    def logits(self, states: Tensor) -> Tensor:
        return super().logits(states * self.width**-0.5 if self.backbone.config.scale_decoder_outputs else states)

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        replies = [reply for inputs in passes for reply in self._replies(inputs)]
        states = self._decode(replies) if replies else self.markers.new_zeros(0, self.width)
        return split_outputs(passes, layer_norm(states, (self.width,)), self.logits(states))

    def _replies(self, inputs: Pass) -> list[_Reply]:
        ids, start, cache = list(inputs.ids), inputs.start, None
        if inputs.cache:
            cache, slots = inputs.cache.store[0], inputs.cache.slots(0, start + len(ids), inputs.lane)
            cache[slots[start:], 0] = cache.new_tensor(ids)
            ids = cache[slots, 0].long().tolist()
        voices = [position for position, token in enumerate(ids) if token == VOICE]
        outputs = [
            (start + output, value) for output, value in zip(inputs.outputs, self.values_of(inputs), strict=True)
        ]
        replies = []
        for voice, group in groupby(outputs, lambda output: max(v for v in voices if v <= output[0])):
            wanted, values = zip(*group, strict=True)
            source = slice(max(0, voice - self._reach), voice)
            tokens = [self.backbone.config.decoder_start_token_id, *ids[voice + 1 : wanted[-1] + 1]]
            stored = None if cache is None else cache[source, 1:]
            replies.append(_Reply(ids[source], tokens, [w - voice for w in wanted], values[0], stored, voice < start))
        return replies

    def _decode(self, replies: Sequence[_Reply]) -> Tensor:
        encoded = iter(self._encode([reply for reply in replies if not reply.is_encoded]))
        sources = [r.stored if r.is_encoded and r.stored is not None else next(encoded) for r in replies]
        soft_tokens = self.soft_token(torch.stack([reply.value for reply in replies])).float()
        context, mask = _padded([torch.cat([v[None], x]) for v, x in zip(soft_tokens, sources, strict=True)])
        tokens, _ = _padded([torch.tensor(reply.tokens, device=context.device) for reply in replies])
        states = self.backbone.get_decoder()(
            input_ids=tokens, encoder_hidden_states=context, encoder_attention_mask=mask, use_cache=False
        ).last_hidden_state
        return torch.cat([row[reply.outputs] for row, reply in zip(states.float(), replies, strict=True)])

    def _encode(self, replies: Sequence[_Reply]) -> list[Tensor]:
        if not replies:
            return []
        ids, mask = _padded([torch.tensor(reply.source, device=self.markers.device) for reply in replies])
        states = self.backbone.get_encoder()(inputs_embeds=self.embed(ids), attention_mask=mask).last_hidden_state
        sources = [row[: len(reply.source)] for row, reply in zip(states.float(), replies, strict=True)]
        for reply, source in zip(replies, sources, strict=True):
            if reply.stored is not None:
                reply.stored.copy_(source)
        return sources


def _padded(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The rows as a batch, and the mask of what is not padding."""
    masks = [torch.ones(len(row), dtype=torch.bool, device=row.device) for row in rows]
    return pad_sequence(rows, batch_first=True), pad_sequence(masks, batch_first=True)
