"""Greedy, sampled and beam decoding, one token a step so that replies to different users share passes."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.decoding.conditioned import ConditionedModel, Prefill, Vocabulary
from memiml_core.dialogue.decoding.guard import Guard
from memiml_core.dialogue.model.critic import summary_of
from memiml_core.dialogue.prompt.privacy import LINK
from memiml_core.types.predictions import Options
from memiml_core.types.steps import Steps

OnText = Callable[[int, str], None]
"""Told each suggestion's number and its next piece of text, as soon as that is final."""

_OUTSIDE_NUCLEUS = 1e4
_RETRIES = 24
"""How often one reply may go back on a word that the guard refuses. After that it ends where it is."""
_LINK_RIVALS = 40


def ignore_text(number: int, text: str) -> None:
    """The `OnText` of a caller that waits for whole replies."""


class Reply(NamedTuple):
    text: str
    log_probabilities: tuple[float, ...]
    finished: bool
    summary: Tensor
    """What the critic reads."""

    @property
    def tokens(self) -> int:
        return len(self.log_probabilities)

    @property
    def mean_log_probability(self) -> float:
        return sum(self.log_probabilities) / self.tokens


@dataclass
class _Draft:
    """A reply that is being written. `scores[i]` are the log-probabilities that its token i was chosen from.

    `states[i]` is the model's hidden state there.
    """

    cache: Tensor
    generator: torch.Generator
    scores: list[Tensor]
    states: list[Tensor]
    tokens: list[int] = field(default_factory=list)
    settled: int = 0
    """Tokens before this one are final, and may have been streamed."""
    told: str = ""
    retries: int = _RETRIES
    reply: Reply | None = None


class _Beam(NamedTuple):
    tokens: list[int]
    log_probabilities: tuple[float, ...]
    states: list[Tensor]
    cache: Tensor


@dataclass(frozen=True)
class Decoder:
    model: ConditionedModel
    vocabulary: Vocabulary
    guard: Guard
    options: Options

    def write(self, prefill: Prefill, count: int, on_text: OnText = ignore_text, spare: int = 0) -> Steps[list[Reply]]:
        """Replies that open with different tokens: these differ far more than a search's runners-up do.

        The slowest `spare` of them are not waited for, unless the first is one.
        """
        seeds, first = random.Random(self.options.seed), self._usable(prefill.first.scores, ())
        drafts = []
        for number in range(count):
            generator = torch.Generator().manual_seed(seeds.getrandbits(63))
            cache = prefill.cache.clone() if number else prefill.cache
            drafts.append(draft := _Draft(cache, generator, [first], [prefill.first.hidden]))
            self._choose(draft)
            first = first.index_fill(0, first.new_tensor(draft.tokens[:1], dtype=torch.long), -torch.inf)
        for draft in drafts:  # One that goes back on its first word must not take another's.
            taken = [token for other in drafts if other is not draft for token in other.tokens[:1]]
            draft.scores[0] = draft.scores[0].index_fill(0, first.new_tensor(taken, dtype=torch.long), -torch.inf)
        while True:
            for number, draft in enumerate(drafts):
                if piece := self._newly_final(draft):
                    on_text(number, piece)
            unfinished = [draft for draft in drafts if draft.reply is None]
            if drafts[0].reply and len(unfinished) <= spare:
                return [draft.reply for draft in drafts if draft.reply]
            steps = yield from self.model.step([d.tokens for d in unfinished], [d.cache for d in unfinished])
            for draft, (scores, hidden) in zip(unfinished, steps, strict=True):
                draft.scores.append(self._usable(scores, draft.tokens))
                draft.states.append(hidden)
                self._choose(draft)

    def search(self, prefill: Prefill) -> Steps[list[Reply]]:
        """Beam search. Finished replies are ranked by their mean log-probability."""
        width = max(self.options.beams, self.options.n)
        beams, steps = [_Beam([], (), [], prefill.cache)], [prefill.first]
        finished: dict[str, Reply] = {}
        while True:
            scores = torch.stack([self._usable(s.scores, beam.tokens) for s, beam in zip(steps, beams, strict=True)])
            totals = scores + scores.new_tensor([sum(beam.log_probabilities) for beam in beams])[:, None]
            parents, beams, forked = beams, [], set()
            for index in totals.flatten().topk(min(totals.numel(), 32 * width)).indices.tolist():
                number, token = divmod(index, scores.shape[1])
                tokens, parent = [*parents[number].tokens, token], parents[number]
                if not self._is_allowed(tokens):
                    continue
                states = [*parent.states, steps[number].hidden]
                reply = self._reply(tokens, (*parent.log_probabilities, scores[number, token].item()), states)
                if reply.finished or len(tokens) == self.options.max_tokens:
                    finished.setdefault(reply.text, reply)
                else:
                    cache = parent.cache.clone() if number in forked else parent.cache
                    beams.append(_Beam(tokens, reply.log_probabilities, states, cache))
                    forked.add(number)
                if width in (len(beams), len(finished)):
                    break
            if len(finished) >= width or not beams:
                ranked = sorted(finished.values(), key=lambda reply: -reply.mean_log_probability)
                return ranked or (yield from self.write(prefill, self.options.n))
            steps = yield from self.model.step([beam.tokens for beam in beams], [beam.cache for beam in beams])

    def _choose(self, draft: _Draft) -> None:
        """Adds a token that the guard allows. To find one it may take back the last word, and start it another way."""
        while True:
            preferences = self._preferences(draft.scores[-1], draft.generator)
            # Inside a link, the next best token may continue a real one. Inside a number it would make a wrong one.
            is_in_link = LINK.search(self._text(draft.tokens[draft.settled :]))
            choices = preferences.topk(_LINK_RIVALS).indices.tolist() if is_in_link else [int(preferences.argmax())]
            token = next((choice for choice in choices if self._is_allowed([*draft.tokens, choice])), None)
            if token is not None:
                break
            draft.tokens.append(choices[0])
            opening = draft.tokens[draft.settled]
            del draft.tokens[draft.settled :], draft.scores[draft.settled + 1 :], draft.states[draft.settled + 1 :]
            draft.scores[-1] = draft.scores[-1].clone()
            draft.scores[-1][opening] = -torch.inf
            draft.retries -= 1
            if draft.retries <= 0 and draft.tokens:
                draft.reply = self._as_reply(draft)._replace(finished=False)
                return
        if self.vocabulary.texts[token].startswith(" "):
            draft.settled = len(draft.tokens)
        draft.tokens.append(token)
        if self._ending(draft.tokens)[1] or len(draft.tokens) == self.options.max_tokens:
            draft.reply = self._as_reply(draft)

    def _newly_final(self, draft: _Draft) -> str:
        if draft.reply:
            final = draft.reply.text
        else:  # The end of the text may yet turn out to be the start of a stop sequence.
            text = self._text(draft.tokens[: draft.settled])
            final = text[: max(0, len(text) - max(map(len, self.options.stop), default=0))].rstrip()
        piece, draft.told = final[len(draft.told) :], max(final, draft.told, key=len)
        return piece

    def _is_allowed(self, tokens: Sequence[int]) -> bool:
        text, finished = self._ending(tokens)
        if finished and not text and not self.options.stop:
            return False
        # Where `max_tokens` cuts a reply, a link or number may be left incomplete, but no name may be left whole.
        is_cut = not finished and len(tokens) == self.options.max_tokens
        return self.guard.allows(text, finished) and not (is_cut and self.guard.ends_privately(text))

    def _usable(self, scores: Tensor, tokens: Sequence[int]) -> Tensor:
        scores = scores.masked_fill(self.vocabulary.unusable, -torch.inf)
        if not tokens:
            scores[self.model.model.tokenizer.end_of_turn] = -torch.inf
        return scores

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

    def _text(self, tokens: Sequence[int]) -> str:
        # A character's bytes can span tokens; until the last comes, it decodes as U+FFFD.
        return self.model.model.tokenizer.decode(tokens).replace("\ufffd", "").lstrip()

    def _ending(self, tokens: Sequence[int]) -> tuple[str, bool]:
        """The text up to any stop sequence, and whether the reply is over."""
        text = self._text(tokens)
        stops = [text.index(stop) for stop in self.options.stop if stop in text]
        return text[: min(stops, default=None)], bool(stops) or tokens[-1] == self.model.model.tokenizer.end_of_turn

    def _reply(self, tokens: Sequence[int], log_probabilities: tuple[float, ...], states: list[Tensor]) -> Reply:
        text, finished = self._ending(tokens)
        return Reply(text.rstrip(), log_probabilities, finished, summary_of(torch.stack(states)))

    def _as_reply(self, draft: _Draft) -> Reply:
        chosen = tuple(scores[token].item() for scores, token in zip(draft.scores, draft.tokens, strict=False))
        return self._reply(draft.tokens, chosen, draft.states)
