"""A language model as it stands for one reply: after one prompt, in one voice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from torch import Tensor

from memiml_core.backbones.caches import Cache
from memiml_core.dialogue.decoding.engine import Choice, Engine, Next, Request, Result
from memiml_core.dialogue.decoding.sampler import GREEDY, Sampling
from memiml_core.dialogue.model.language_model import Pass, UserWeights, Voice
from memiml_core.types.steps import Steps, call

SamplingAt = Callable[[int, int], Sampling]
"""How to choose a lane's token at a position of its reply."""

_USUAL_REPLIES = 96
"""Slots that a new cache has for replies."""


class Prefill(NamedTuple):
    """Where every reply to one prompt starts from."""

    result: Result
    cache: Cache

    @property
    def first(self) -> Next:
        return self.result.nexts[0]


@dataclass(frozen=True)
class ConditionedModel:
    engine: Engine
    prompt: list[int]
    voice: Voice | None = None
    value: Tensor | None = None
    """The paper's V̂, [1, value size]"""
    user: UserWeights = field(default_factory=dict)
    """The paper's θ′."""

    def prefill(self, sampling: Sampling = GREEDY) -> Steps[Prefill]:
        """Reads the prompt. `sampling` orders the choices of a first token."""
        model = self.engine.model
        cache = model.new_cache(len(self.prompt) + _USUAL_REPLIES)
        for chunk in model.chunks(self._pass(self.prompt, [len(self.prompt) - 1], 0, cache)):
            result = yield from self._run([chunk], [()] * len(chunk.outputs), [sampling] * len(chunk.outputs))
        return Prefill(result, cache)

    def step(
        self, cache: Cache, replies: Mapping[int, tuple[Sequence[int], Sequence[int]]], sampling_at: SamplingAt
    ) -> Steps[list[list[Next]]]:
        """Given each lane's reply so far and a guess at its next tokens: what follows the reply, and each guess.

        The cache holds all of a reply's tokens but the last.
        """
        passes, so_far, samplings = [], list[Sequence[int]](), []
        for lane, (reply, guess) in replies.items():
            ids, whole = [reply[-1], *guess], [*reply, *guess]
            passes.append(self._pass(ids, range(len(ids)), len(self.prompt) + len(reply) - 1, cache, lane))
            lengths = range(len(reply), len(whole) + 1)
            so_far += [whole[:length] for length in lengths]
            samplings += [sampling_at(lane, length) for length in lengths]
        nexts = iter((yield from self._run(passes, so_far, samplings)).nexts)
        return [list(islice(nexts, len(inputs.ids))) for inputs in passes]

    def score(self, prefill: Prefill, reply: Sequence[int]) -> Steps[tuple[list[Choice], list[Tensor]]]:
        """What the model makes of a given reply's tokens and of its end, and the states before them."""
        model, targets = self.engine.model, [*reply, self.engine.model.tokenizer.end_of_turn]
        choices, states = prefill.result.choices_of(reply[:1]), [prefill.first.hidden]
        prefill.cache.branch(len(self.prompt), 1)
        for chunk in model.chunks(self._pass(reply, range(len(reply)), len(self.prompt), prefill.cache)):
            lengths = range(len(states), len(states) + len(chunk.ids))
            result = yield from self._run([chunk], [reply[:n] for n in lengths], [GREEDY] * len(lengths))
            choices += result.choices_of([targets[n] for n in lengths])
            states += [following.hidden for following in result.nexts]
        return choices, states

    def _run(self, passes: list[Pass], replies: Sequence[Sequence[int]], samplings: list[Sampling]) -> Steps[Result]:
        request = Request(passes, self.voice, replies, samplings)
        return (yield from call(self.engine.step, [request], self.engine.model.cost_of(passes)))[0]

    def _pass(self, ids: Sequence[int], outputs: Sequence[int], start: int, cache: Cache, lane: int = 0) -> Pass:
        return Pass(ids, outputs, self.value, start, cache, self.user, lane=lane)
