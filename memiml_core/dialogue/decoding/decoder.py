"""Greedy, sampled and beam decoding, one token a step so that replies to different users share passes."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.decoding.logit_rules import LogitRules
from memiml_core.dialogue.model.language_model import Pass, UserWeights, run_passes
from memiml_core.dialogue.model.network import GeneratorNetwork
from memiml_core.types.predictions import Options
from memiml_core.types.steps import Steps, gather

OnText = Callable[[int, str], None]
"""Told each suggestion's number and its next piece of text, as soon as that is final."""

_PROMPT_CHUNK = 192
_ALL_AT_ONCE = 10_000
_OUTSIDE_NUCLEUS = 1e4


class Reply(NamedTuple):
    text: str
    tokens: int
    finished: bool


class Prefill(NamedTuple):
    """Where every reply to one prompt starts from."""

    logits: Tensor
    cache: Tensor


class _Beam(NamedTuple):
    tokens: list[int]
    score: float
    cache: Tensor


@dataclass(frozen=True)
class Decoder:
    network: GeneratorNetwork
    prompt: list[int]
    value: Tensor | None
    """V̂, [1, value size]"""
    user: UserWeights
    manners: LogitRules
    options: Options
    on_text: OnText

    def read_prompt(self, spare: int = 0) -> Steps[Prefill]:
        """Reads the prompt in chunks, so that other work can run in between."""
        cache = self.network.theta.model.new_cache(len(self.prompt) + max(spare, self.options.max_tokens))
        *chunks, last = range(0, len(self.prompt), _PROMPT_CHUNK)
        for start in chunks:
            ids = self.prompt[start : start + _PROMPT_CHUNK]
            yield from run_passes(self.network.infer, [Pass(ids, [], self.value, start, cache, self.user)])
        inputs = self._pass(self.prompt[last:], last, cache)
        (output,) = yield from run_passes(self.network.infer, [inputs])
        return Prefill(output.logits[0], cache)

    def loss(self, opening: Prefill, reply: str) -> Steps[float]:
        """The negative log-likelihood of a given reply and its end. The opening needs room to `spare` for it."""
        prompt_builder = self.network.theta.model.prompt_builder
        ids = prompt_builder.tokens(reply)
        values = None if self.value is None else self.value.expand(len(ids), -1)
        inputs = Pass(ids, range(len(ids)), values, len(self.prompt), opening.cache, self.user)
        (output,) = yield from run_passes(self.network.infer, [inputs])
        logits = torch.cat([opening.logits[None], output.logits])
        targets = torch.tensor([*ids, prompt_builder.end_of_turn], device=logits.device)
        return cross_entropy(logits, targets, reduction="sum").item()

    def replies(self, opening: Prefill) -> Steps[list[Reply]]:
        """`options.n` distinct replies, the best first."""
        first, cache = self.manners.apply(opening.logits, []), opening.cache
        if self.options.beams > 1:
            return (yield from self._search(first, cache))
        seeds = random.Random(self.options.seed)
        generators = [torch.Generator().manual_seed(seeds.getrandbits(63)) for _ in range(self.options.n)]
        # Suggestions that open with different tokens differ far more than a search's runners-up do.
        openings = self._preferences(first, generators[0]).topk(self.options.n).indices.tolist()
        caches = [cache, *(cache.clone() for _ in openings[1:])]
        jobs = map(self._continue, range(len(openings)), openings, caches, generators)
        return (yield from gather(jobs, width=len(openings), cost=_ALL_AT_ONCE))

    def _continue(self, number: int, token: int, cache: Tensor, generator: torch.Generator) -> Steps[Reply]:
        tokens, told = [token], ""
        while True:
            reply = self._reply(tokens)
            is_last = reply.finished or len(tokens) == self.options.max_tokens
            # The end of the text may yet turn out to be the start of a stop sequence.
            held = 0 if is_last else max(map(len, self.options.stop), default=0)
            if len(final := reply.text[: max(0, len(reply.text) - held)].rstrip()) > len(told):
                self.on_text(number, final[len(told) :])
                told = final
            if is_last:
                return reply
            (scores,) = yield from self._extend([_Beam(tokens, 0, cache)])
            tokens.append(int(self._preferences(scores, generator).argmax()))

    def _search(self, first: Tensor, cache: Tensor) -> Steps[list[Reply]]:
        """Beam search. Finished replies are ranked by their mean log-probability."""
        width = max(self.options.beams, self.options.n)
        beams, scores = [_Beam([], 0, cache)], [first]
        finished: dict[str, tuple[float, Reply]] = {}
        while True:
            best = (
                torch.stack([beam.score + own for beam, own in zip(beams, scores, strict=True)])
                .flatten()
                .topk(2 * width)
            )
            parents, beams, forked = beams, [], set()
            for score, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
                parent, token = divmod(index, len(first))
                tokens = [*parents[parent].tokens, token]
                reply = self._reply(tokens)
                if reply.finished or len(tokens) == self.options.max_tokens:
                    finished.setdefault(reply.text, (score / len(tokens), reply))
                else:
                    own = parents[parent].cache
                    beams.append(_Beam(tokens, score, own.clone() if parent in forked else own))
                    forked.add(parent)
                if len(beams) == width:
                    break
            if len(finished) >= width or not beams:
                break
            scores = yield from self._extend(beams)
        replies = [reply for _, reply in sorted(finished.values(), reverse=True)[: self.options.n]]
        for number, reply in enumerate(replies):
            self.on_text(number, reply.text)
        return replies

    def _extend(self, beams: Sequence[_Beam]) -> Steps[list[Tensor]]:
        """Log-probabilities of each beam's next token."""
        passes = [self._pass(b.tokens[-1:], len(self.prompt) + len(b.tokens) - 1, b.cache) for b in beams]
        outputs = yield from run_passes(self.network.infer, passes)
        return [self.manners.apply(own.logits[0], beam.tokens) for own, beam in zip(outputs, beams, strict=True)]

    def _pass(self, ids: Sequence[int], start: int, cache: Tensor) -> Pass:
        return Pass(ids, [len(ids) - 1], self.value, start, cache, self.user)

    def _preferences(self, scores: Tensor, generator: torch.Generator) -> Tensor:
        """Scores whose maximum is the choice. Gumbel noise makes that a sample at the temperature."""
        temperature, top_p = self.options.temperature, self.options.top_p
        if not temperature:
            return scores
        if top_p < 1:
            shares, order = (scores / max(temperature, 1e-4)).softmax(0).sort(descending=True)
            scores = scores.index_add(0, order, (shares.cumsum(0) - shares >= top_p) * -_OUTSIDE_NUCLEUS)
        noise = torch.empty(len(scores)).exponential_(generator=generator).clamp(min=1e-30).log()
        return scores - temperature * noise.to(scores)

    def _reply(self, tokens: Sequence[int]) -> Reply:
        prompt_builder = self.network.theta.model.prompt_builder
        # A character's bytes can span tokens; until the last comes, it decodes as U+FFFD.
        text = prompt_builder.tokenizer.decode(tokens).lstrip().rstrip("\ufffd")
        stops = [text.index(stop) for stop in self.options.stop if stop in text]
        return Reply(
            text[: min(stops, default=None)].rstrip(),
            len(tokens),
            bool(stops) or tokens[-1] == prompt_builder.end_of_turn,
        )
