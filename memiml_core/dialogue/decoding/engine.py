"""One step of many conversations: a forward pass, each voice's memory, and the sampler, each called once for all."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.backbones.packing import attention_order
from memiml_core.dialogue.decoding.sampler import Sampler, Sampling
from memiml_core.dialogue.model.language_model import Infer, LanguageModel, Pass, Voice, concatenated

Personalise = Callable[[Sequence[Voice], Sequence[Sequence[Sequence[int]]], Tensor, Tensor], Tensor]
"""From voices, their replies so far, and θ's states and log-probabilities there, to the voices' log-probabilities."""

_MOST_MARKED_DOWN = 3.0
"""In nats, so that a memory which the gate is sure of can still supply what θ does not know, such as a link."""


class Request(NamedTuple):
    """One conversation's share of a step. `replies` and `samplings` have an entry for each of its passes' outputs."""

    passes: Sequence[Pass]
    voice: Voice | None
    replies: Sequence[Sequence[int]]
    """The reply so far."""
    samplings: Sequence[Sampling]


class Choice(NamedTuple):
    token: int
    score: float
    """Its log-probability as a writer should weigh it: see `Engine`."""
    log_probability: float
    plain: float
    """Its log-probability under θ alone."""


class Next(NamedTuple):
    """What the model makes of a reply so far."""

    columns: Sequence[Sequence[float]]
    """The tokens that could come next, the most preferred first, then a column for each other field of `Choice`."""
    hidden: Tensor

    @property
    def choices(self) -> list[Choice]:
        return [Choice(int(token), *rest) for token, *rest in zip(*self.columns, strict=True) if rest[0] > -math.inf]


class Result(NamedTuple):
    nexts: list[Next]
    log_probabilities: Tensor
    """[outputs, vocabulary]"""
    plain: Tensor
    """The same under θ alone."""

    def choices_of(self, tokens: Sequence[int]) -> list[Choice]:
        """A given token at each output."""
        columns = (column[range(len(tokens)), tokens].tolist() for column in (self.log_probabilities, self.plain))
        return [Choice(token, found, found, plain) for token, found, plain in zip(tokens, *columns, strict=True)]


class Engine:
    """In writing for a voice, a token that θ finds less likely than `plausibility` of its best one is marked down.

    A memory puts all its weight on one past reply while θ spreads its own over many good ones. So the likeliest token
    is often the memory's even where the gate hardly trusts it, and the reply would go on to repeat the wrong line.
    """

    def __init__(
        self, model: LanguageModel, infer: Infer, personalise: Personalise | None = None, plausibility: float = 0
    ) -> None:
        self.model, self.sampler = model, Sampler(model)
        self._infer, self._personalise, self._plausibility = infer, personalise, plausibility

    @torch.no_grad()
    def step(self, requests: Sequence[Request]) -> list[Result]:
        """The function that the scheduler batches. Its operator calls do not grow with a block's requests."""
        passes = [inputs for request in requests for inputs in request.passes]
        order = sorted(range(len(passes)), key=lambda number: _order_of(passes[number]))
        outputs = dict(zip(order, self._infer([passes[number] for number in order]), strict=True))
        hidden, logits = concatenated([outputs[number] for number in range(len(passes))])
        scores, log_probabilities = self._scores(requests, hidden, plain := logits.log_softmax(1))
        tokens, scores = self.sampler.rank(scores, [s for request in requests for s in request.samplings])
        rows = torch.stack(
            [tokens, scores, log_probabilities.gather(1, tokens), plain.gather(1, tokens)], dim=1
        ).tolist()
        nexts, sizes = map(Next, rows, hidden.unbind()), [len(request.replies) for request in requests]
        parts = zip(sizes, log_probabilities.split(sizes), plain.split(sizes), strict=True)
        return [Result(list(islice(nexts, size)), *columns) for size, *columns in parts]

    def _scores(self, requests: Sequence[Request], hidden: Tensor, base: Tensor) -> tuple[Tensor, Tensor]:
        """What to write by, and the log-probabilities."""
        voiced = [(request.voice, request.replies) for request in requests if request.voice and request.replies]
        if not (self._personalise and voiced):
            return base, base
        has_voice = [bool(request.voice) for request in requests for _ in request.replies]
        rows = None if all(has_voice) else torch.tensor(has_voice).nonzero()[:, 0].to(base.device)
        plain, hidden = (base, hidden) if rows is None else (base[rows], hidden[rows])
        scores = personal = self._personalise([v for v, _ in voiced], [r for _, r in voiced], hidden, plain)
        if self._plausibility:
            shortfall = plain.amax(1, keepdim=True) + math.log(self._plausibility) - plain
            scores = personal - shortfall.mul_(2).clamp_(0, _MOST_MARKED_DOWN)
        if rows is None:
            return scores, personal
        return base.index_copy(0, rows, scores), base.index_copy(0, rows, personal)


def _order_of(inputs: Pass) -> tuple[int, ...]:
    return attention_order(inputs.cache, len(inputs.ids)) if inputs.cache else ()
