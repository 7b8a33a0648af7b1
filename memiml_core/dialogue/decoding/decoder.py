"""Greedy, sampled and beam decoding, a step at a time so that replies to different users share passes."""

import random
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.decoding.conditioned import ConditionedModel, Prefill
from memiml_core.dialogue.decoding.engine import Choice, Next
from memiml_core.dialogue.decoding.guard import Guard
from memiml_core.dialogue.decoding.sampler import GREEDY, NOISE_PLACES, Sampling
from memiml_core.dialogue.decoding.speculation import Guesser
from memiml_core.dialogue.model.critic import summary_of
from memiml_core.dialogue.prompt.privacy import LINK
from memiml_core.types.predictions import Options
from memiml_core.types.steps import Steps

OnText = Callable[[int, str], None]
"""Told each suggestion's number and its next piece of text, as soon as that is final."""

_RETRIES = 24
"""How often one reply may go back on a word that the guard refuses. After that it ends where it is."""
_LINK_RIVALS = 40
_RACE_STEPS, _RIVALS_SHORTFALL = 20, 6.0
"""See `Decoder.race`. The second is in nats."""
_GUESSES_A_STEP = 24
_IMPOSSIBLE = -30.0


def ignore_text(number: int, text: str) -> None:
    """The `OnText` of a caller that waits for whole replies."""


class Reply(NamedTuple):
    text: str
    log_probabilities: tuple[float, ...]
    plain: tuple[float, ...]
    """The same under θ alone."""
    finished: bool
    summary: Tensor
    """What the critic reads."""

    @classmethod
    def of(cls, text: str, choices: Sequence[Choice], states: list[Tensor], finished: bool = True) -> "Reply":
        _, _, log_probabilities, plain = zip(*choices, strict=True)
        return cls(text, log_probabilities, plain, finished, summary_of(torch.stack(states)))

    @property
    def tokens(self) -> int:
        return len(self.log_probabilities)

    @property
    def mean_log_probability(self) -> float:
        return sum(self.log_probabilities) / self.tokens


@dataclass
class _Draft:
    """A reply that is being written. Its token i was chosen from `offered[i]`, at the model's state `states[i]`."""

    lane: int
    offered: list[list[Choice]]
    states: list[Tensor]
    chosen: list[Choice] = field(default_factory=list)
    settled: int = 0
    """Tokens before this one are final, and may have been streamed."""
    told: str = ""
    retries: int = _RETRIES
    reply: Reply | None = None

    @property
    def tokens(self) -> list[int]:
        return [choice.token for choice in self.chosen]


class Decoder:
    def __init__(self, model: ConditionedModel, guard: Guard, options: Options) -> None:
        self._model, self._guard, self._options = model, guard, options
        self._tokenizer = model.engine.model.tokenizer
        self._seed = secrets.randbits(63) if options.seed is None else options.seed
        user = model.voice.user if model.voice else None
        remembered = user["vocabulary"][user["slots.values"]].tolist() if user else []
        self._guesser = Guesser(remembered + model.prompt, self._tokenizer.end_of_turn)

    def prefill(self) -> Steps[Prefill]:
        return self._model.prefill(self._sampling_at(0, 0))

    def write(self, prefill: Prefill, count: int, on_text: OnText = ignore_text, spare: int = 0) -> Steps[list[Reply]]:
        """Replies that open with different tokens: these differ far more than a search's runners-up do.

        The slowest `spare` of them are not waited for, unless the first is one.
        """
        drafts = self._start(prefill, self._openings(prefill), count)
        return (yield from self._finish(prefill, drafts, on_text, spare))

    def race(self, prefill: Prefill, count: int, on_text: OnText) -> Steps[tuple[list[Reply], bool]]:
        """The greedy reply, and up to `count` - 1 rivals that open with other tokens, unless those are unlikely.

        Rivals get a few steps. If the greedy reply is longer than that, or has no rival, it alone is finished and
        streamed, and the second result is true.
        """
        openings = self._openings(prefill)
        close = sum(choice.score > openings[0].score - _RIVALS_SHORTFALL for choice in openings)
        drafts = self._start(prefill, openings, max(1, min(count, close)))
        for _ in range(_RACE_STEPS if len(drafts) > 1 else 0):
            if all(draft.reply for draft in drafts):
                break
            yield from self._advance(prefill, drafts)
        if drafts[0].reply and len(drafts) > 1:
            return [draft.reply for draft in drafts if draft.reply], False
        prefill.cache.keep_first_lane(len(self._model.prompt) + len(drafts[0].chosen) - 1)
        return (yield from self._finish(prefill, drafts[:1], on_text)), True

    def search(self, prefill: Prefill) -> Steps[list[Reply]]:
        """Beam search. Finished replies are ranked by their mean log-probability."""
        width = max(self._options.beams, self._options.n)
        prefill.cache.branch(len(self._model.prompt), width)
        beams, finished = [_Draft(0, [self._openings(prefill)], [prefill.first.hidden])], dict[str, Reply]()
        while True:
            longer = [(beam, [*beam.chosen, choice]) for beam in beams for choice in beam.offered[-1]]
            beams, parents = [], []
            for parent, chosen in sorted(longer, key=lambda pair: -sum(choice.score for choice in pair[1])):
                beam = _Draft(len(beams), [], list(parent.states), chosen)
                if self._is_allowed(beam.tokens):
                    if self._is_over(beam.tokens):
                        finished.setdefault((reply := self._as_reply(beam)).text, reply)
                    else:
                        beams.append(beam)
                        parents.append(parent.lane)
                    if width in (len(beams), len(finished)):
                        break
            if len(finished) >= width or not beams:
                ranked = sorted(finished.values(), key=lambda reply: -reply.mean_log_probability)
                return ranked or (yield from self.write(prefill, self._options.n))
            prefill.cache.continue_from(parents, len(self._model.prompt) + len(beams[0].chosen) - 1)
            steps = yield from self._model.step(
                prefill.cache, {b.lane: (b.tokens, ()) for b in beams}, self._sampling_at
            )
            for beam, (following,) in zip(beams, steps, strict=True):
                _offer(beam, following)

    def _openings(self, prefill: Prefill) -> list[Choice]:
        return [choice for choice in prefill.first.choices if choice.token != self._tokenizer.end_of_turn]

    def _start(self, prefill: Prefill, openings: list[Choice], count: int) -> list[_Draft]:
        prefill.cache.branch(len(self._model.prompt), count)
        drafts = []
        for lane in range(count):
            drafts.append(draft := _Draft(lane, [openings], [prefill.first.hidden]))
            self._choose(draft)
            openings = [choice for choice in openings if choice not in draft.chosen]
        for draft in drafts:  # One that goes back on its first word must not take another's.
            taken = [other.chosen[0] for other in drafts if other is not draft]
            draft.offered[0] = [choice for choice in draft.offered[0] if choice not in taken]
        return drafts

    def _finish(self, prefill: Prefill, drafts: list[_Draft], on_text: OnText, spare: int = 0) -> Steps[list[Reply]]:
        while True:
            for draft in drafts:
                if piece := self._newly_final(draft):
                    on_text(draft.lane, piece)
            if drafts[0].reply and sum(not draft.reply for draft in drafts) <= spare:
                return [draft.reply for draft in drafts if draft.reply]
            yield from self._advance(prefill, drafts)

    def _advance(self, prefill: Prefill, drafts: Sequence[_Draft]) -> Steps[None]:
        """One step. A draft gains a token, and one more for each guessed token that it would have chosen anyway."""
        drafts, so_far = [draft for draft in drafts if not draft.reply], {}
        for draft in drafts:
            most = min(_GUESSES_A_STEP // len(drafts), self._options.max_tokens - len(draft.chosen) - 1)
            so_far[draft.lane] = draft.tokens, self._guesser.guess(draft.tokens, most)
        steps = yield from self._model.step(prefill.cache, so_far, self._sampling_at)
        for draft, nexts, (tokens, guess) in zip(drafts, steps, so_far.values(), strict=True):
            for count, following in enumerate(nexts):
                if draft.reply or draft.tokens != [*tokens, *guess[:count]]:
                    break
                _offer(draft, following)
                self._choose(draft)

    def _choose(self, draft: _Draft) -> None:
        """Adds a token that the guard allows. To find one it may take back the last word, and start it another way."""
        while True:
            tokens = draft.tokens
            # Inside a link, the next best token may continue a real one. Inside a number it would make a wrong one.
            choices = draft.offered[-1][: _LINK_RIVALS if LINK.search(self._text(tokens[draft.settled :])) else 1]
            if choice := next((choice for choice in choices if self._is_allowed([*tokens, choice.token])), None):
                break
            opening, draft.retries = [*draft.chosen[draft.settled :], *choices][:1], draft.retries - 1
            del draft.chosen[draft.settled :], draft.offered[draft.settled + 1 :], draft.states[draft.settled + 1 :]
            draft.offered[-1] = [choice for choice in draft.offered[-1] if choice not in opening]
            if not draft.offered[-1] or (draft.retries <= 0 and draft.chosen):
                draft.chosen = draft.chosen or [Choice(self._tokenizer.end_of_turn, *[_IMPOSSIBLE] * 3)]
                draft.reply = self._as_reply(draft)._replace(finished=False)
                return
        if self._model.engine.sampler.texts[choice.token].startswith(" "):
            draft.settled = len(tokens)
        draft.chosen.append(choice)
        if self._is_over(draft.tokens):
            draft.reply = self._as_reply(draft)

    def _sampling_at(self, lane: int, position: int) -> Sampling:
        if not self._options.temperature:
            return GREEDY
        noise = random.Random(f"{self._seed}/{lane}/{position}").randrange(NOISE_PLACES)
        return Sampling(self._options.temperature, self._options.top_p, noise)

    def _newly_final(self, draft: _Draft) -> str:
        if draft.reply:
            final = draft.reply.text
        else:  # The end of the text may yet turn out to be the start of a stop sequence.
            text = self._text(draft.tokens[: draft.settled])
            final = text[: max(0, len(text) - max(map(len, self._options.stop), default=0))].rstrip()
        piece, draft.told = final[len(draft.told) :], max(final, draft.told, key=len)
        return piece

    def _is_allowed(self, tokens: Sequence[int]) -> bool:
        text, finished = self._ending(tokens)
        if finished and not text and not self._options.stop:
            return False
        # Where `max_tokens` cuts a reply, a link or number may be left incomplete, but no name may be left whole.
        is_cut = not finished and len(tokens) == self._options.max_tokens
        return self._guard.allows(text, finished) and not (is_cut and self._guard.ends_privately(text))

    def _is_over(self, tokens: Sequence[int]) -> bool:
        return self._ending(tokens)[1] or len(tokens) == self._options.max_tokens

    def _text(self, tokens: Sequence[int]) -> str:
        # A character's bytes can span tokens; until the last comes, it decodes as U+FFFD.
        return self._tokenizer.decode(tokens).replace("\ufffd", "").lstrip()

    def _ending(self, tokens: Sequence[int]) -> tuple[str, bool]:
        """The text up to any stop sequence, and whether the reply is over."""
        text = self._text(tokens)
        stops = [text.index(stop) for stop in self._options.stop if stop in text]
        return text[: min(stops, default=None)], bool(stops) or tokens[-1] == self._tokenizer.end_of_turn

    def _as_reply(self, draft: _Draft) -> Reply:
        text, finished = self._ending(draft.tokens)
        return Reply.of(text.rstrip(), draft.chosen, draft.states, finished)


def _offer(draft: _Draft, following: Next) -> None:
    draft.offered.append(following.choices)
    draft.states.append(following.hidden)
