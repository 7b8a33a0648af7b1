"""A language model as it stands for one reply: after one prompt, in one voice."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.model.language_model import Infer, LanguageModel, Output, Pass, UserWeights
from memiml_core.types.steps import Steps

Personalise = Callable[[Output, Sequence[Sequence[int]]], Tensor]
"""From the model's outputs, and the reply so far at each, to the next token's log-probabilities."""


class Prefill(NamedTuple):
    """Where every reply to one prompt starts from."""

    log_probabilities: Tensor
    cache: Tensor


@dataclass(frozen=True)
class ConditionedModel:
    model: LanguageModel
    infer: Infer
    prompt: list[int]
    personalise: Personalise = lambda output, replies: output.logits.log_softmax(1)
    value: Tensor | None = None
    """The paper's V̂, [1, value size]"""
    user: UserWeights = field(default_factory=dict)

    def prefill(self, spare: int) -> Steps[Prefill]:
        """Reads the prompt, leaving room for replies of `spare` tokens."""
        cache = self.model.new_cache(len(self.prompt) + spare)
        output = yield from self.model.read(self.infer, self._pass(self.prompt, [len(self.prompt) - 1], 0, cache))
        return Prefill(self.personalise(output, [()])[0], cache)

    def step(self, replies: Sequence[Sequence[int]], caches: Sequence[Tensor]) -> Steps[Tensor]:
        """Log-probabilities of each reply's next token. Its cache holds all but its last."""
        passes = [
            self._pass(reply[-1:], [0], len(self.prompt) + len(reply) - 1, cache)
            for reply, cache in zip(replies, caches, strict=True)
        ]
        outputs = yield from self.model.run(self.infer, passes)
        return self.personalise(Output(*(torch.cat(column) for column in zip(*outputs, strict=True))), replies)

    def score(self, prefill: Prefill, reply: Sequence[int]) -> Steps[list[float]]:
        """The log-probability of each of a given reply's tokens, and of its end."""
        inputs = self._pass(reply, range(len(reply)), len(self.prompt), prefill.cache)
        output = yield from self.model.read(self.infer, inputs)
        later = self.personalise(output, [reply[: count + 1] for count in range(len(reply))])
        targets = [*reply[1:], self.model.tokenizer.end_of_turn]
        return [prefill.log_probabilities[reply[0]].item(), *later[range(len(targets)), targets].tolist()]

    def _pass(self, ids: Sequence[int], outputs: Sequence[int], start: int, cache: Tensor) -> Pass:
        return Pass(ids, outputs, self.value, start, cache, self.user)


class Vocabulary:
    """What each token writes, worked out once for a model."""

    def __init__(self, model: LanguageModel) -> None:
        self.texts = model.tokenizer.vocabulary(model.backbone.config.vocab_size)
        # A reply is one line with single spaces. Special tokens decode to nothing.
        malformed = re.compile(r"\A\Z|[\x00-\x1f]|  ").search
        self.unusable = torch.tensor([bool(malformed(text)) for text in self.texts], device=model.device)
        self.unusable[model.tokenizer.end_of_turn] = False
