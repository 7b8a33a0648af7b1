"""A language model as it stands for one reply: after one prompt, in one voice."""

import math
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

_MOST_MARKED_DOWN = 3.0
"""In nats, so that a memory which the gate is sure of can still supply what θ does not know, such as a link."""


class Next(NamedTuple):
    """What the model makes of a reply so far."""

    scores: Tensor
    """The next token's log-probabilities, as a writer should weigh them: see `ConditionedModel.plausibility`."""
    hidden: Tensor


class Prefill(NamedTuple):
    """Where every reply to one prompt starts from."""

    log_probabilities: Tensor
    first: Next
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
    plausibility: float = 0
    """In writing, a token that θ finds less likely than this share of its best one is marked down.

    A memory puts all its weight on one past reply while θ spreads its own over many good ones. So the likeliest token
    is often the memory's even where the gate hardly trusts it, and the reply would go on to repeat the wrong line.
    """

    def prefill(self, spare: int) -> Steps[Prefill]:
        """Reads the prompt, leaving room for replies of `spare` tokens."""
        cache = self.model.new_cache(len(self.prompt) + spare)
        output = yield from self.model.read(self.infer, self._pass(self.prompt, [len(self.prompt) - 1], 0, cache))
        log_probabilities = self.personalise(output, [()])
        return Prefill(log_probabilities[0], self._for_writing(output, log_probabilities)[0], cache)

    def step(self, replies: Sequence[Sequence[int]], caches: Sequence[Tensor]) -> Steps[list[Next]]:
        """One more step of each reply. Its cache holds all its tokens but the last."""
        passes = [
            self._pass(reply[-1:], [0], len(self.prompt) + len(reply) - 1, cache)
            for reply, cache in zip(replies, caches, strict=True)
        ]
        outputs = yield from self.model.run(self.infer, passes)
        output = Output(*(torch.cat(column) for column in zip(*outputs, strict=True)))
        return self._for_writing(output, self.personalise(output, replies))

    def score(self, prefill: Prefill, reply: Sequence[int]) -> Steps[tuple[list[float], Tensor]]:
        """The log-probability of each of a given reply's tokens and of its end, and the states before them."""
        inputs = self._pass(reply, range(len(reply)), len(self.prompt), prefill.cache)
        output = yield from self.model.read(self.infer, inputs)
        later = self.personalise(output, [reply[: count + 1] for count in range(len(reply))])
        targets = [*reply[1:], self.model.tokenizer.end_of_turn]
        log_probabilities = [prefill.log_probabilities[reply[0]].item(), *later[range(len(targets)), targets].tolist()]
        return log_probabilities, torch.cat([prefill.first.hidden[None], output.hidden])

    def _for_writing(self, output: Output, scores: Tensor) -> list[Next]:
        if self.plausibility:
            shortfall = output.logits.amax(1, keepdim=True) + math.log(self.plausibility) - output.logits
            scores = scores - (2 * shortfall).clamp(0, _MOST_MARKED_DOWN)
        return list(map(Next, scores, output.hidden))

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
