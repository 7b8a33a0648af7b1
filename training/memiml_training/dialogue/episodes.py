"""Dialogue episodes: a speaker's support set, its memory, and turns to predict from it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.model.network import GeneratorNetwork
from memiml_core.dialogue.prompt.lines import Line, asks, cue_of, lines_of
from memiml_core.dialogue.prompt.transcript import RetrievedLine, hints_of
from memiml_core.method.memory import Memory, Slot
from memiml_core.types.examples import Dialogue, Fact, Message
from memiml_core.types.steps import run
from memiml_training.datasets.personachat import Persona
from memiml_training.dialogue.activations import Activations
from memiml_training.dialogue.biographies import Biographer
from memiml_training.dialogue.interviews import Interviewer, Question
from memiml_training.dialogue.styles import Style, Styles

Help = Literal["none", "values", "quotes"]
"""What a reply gets from the memory: nothing, V̂ alone, or V̂ and the lines as text."""

_MOST_SUPPORT = 8
_QUESTIONS = 4
_COSINE_NOISE = 0.06
"""The key network knows the training questions too well. Noise makes the model read the hints, not only their marks."""


@dataclass(frozen=True)
class Query:
    inputs: Pass
    targets: list[int]


class _Recalled(NamedTuple):
    quotes: list[Slot]
    hints: list[list[RetrievedLine]]
    values: Tensor | None


class Episode:
    """One speaker in one writing style. Keys come from the original text, as the encoder is blind to style."""

    def __init__(
        self,
        maker: "EpisodeMaker",
        rng: random.Random,
        support: Sequence[Dialogue | Fact],
        styles: tuple[Style, Style],
    ) -> None:
        self._maker, self._rng, self._support = maker, rng, support
        self._voice, self._partner = styles
        self.lines: list[Line] = list({line.passage: line for e in support for line in lines_of(e)}.values())
        self._memory = self._write_memory() if self.lines else None

    def support(self) -> list[Dialogue | Fact]:
        return [
            Fact(fact=self._voice(e.fact)) if isinstance(e, Fact) else Dialogue(messages=self._styled(e.messages))
            for e in self._support
        ]

    def turns(self, messages: Sequence[Message], start: int, stop: int, help: Help) -> Query:
        """Predicts the voice's replies among `messages[start:stop]` in one sequence.

        One reply is laid out exactly as in serving. Several share one set of quotes, which is far cheaper.
        """
        turns = [turn for turn in range(start, stop) if messages[turn].role == "assistant"]
        recalled = self._recall([cue_of(messages[:turn]) if turn else "" for turn in turns])
        if help != "quotes":
            recalled = _Recalled([], [], recalled.values if help == "values" else None)
        return self._query(recalled, messages[:stop], start)

    def interview(self, questions: Sequence[Question], dialogue: Dialogue) -> list[Query]:
        """The questions whose reply is certain, sometimes after a few turns of a real conversation."""
        if not questions:
            return []
        rng = self._rng
        quotes, hints, values = self._recall([question.text for question in questions], _COSINE_NOISE)
        turns = [turn for turn, message in enumerate(dialogue.messages[:-3]) if message.role == "user"]
        first = rng.choice(turns) if turns and rng.random() < 0.4 else len(dialogue.messages)
        messages = list(dialogue.messages[first : first + rng.choice([2, 4])])
        start, kept = len(messages), []
        for number, (question, own) in enumerate(zip(questions, hints, strict=True)):
            if reply := question.reply(rng, [slot.text for slot in (*(hint.slot for hint in own), *quotes)]):
                messages += [Message(role="user", content=question.text), Message(role="assistant", content=reply)]
                kept.append(number)
        recalled = _Recalled(quotes, [hints[number] for number in kept], None if values is None else values[kept])
        return [self._query(recalled, messages, start)] if kept else []

    def _write_memory(self) -> Memory:
        network, activations = self._maker.network, self._maker.activations
        keys, states = activations.lines([line.passage for line in self.lines])
        with torch.no_grad():
            columns = {"cues": activations.cues([x.cue for x in self.lines]), "values": network.theta.values(states)}
        slots = [Slot("", line.text, question=line.question) for line in self.lines]
        return run(Memory.write(network.config.memory.capacity, slots, keys, (), **columns))

    def _recall(self, cues: Sequence[str], noise: float = 0) -> _Recalled:
        """Each cue's V̂ and hints, and the next nearest slots to any of them."""
        if self._memory is None:
            return _Recalled([], [[] for _ in cues], None)
        config = self._maker.network.config
        reading, values = self._maker.network.recall(self._memory, self._maker.activations.cues(cues))
        nearest = []
        for own in hints_of(self._memory, reading):
            noisy = [
                RetrievedLine(slot, cosine + self._rng.gauss(0, noise)) for slot, cosine in own[: config.quote_count]
            ]
            nearest.append(sorted(noisy, key=lambda hint: -hint.cosine))
        hinted = [config.hints * asks(cue) for cue in cues]
        by_rank = zip_longest(*(own[count:] for own, count in zip(nearest, hinted, strict=True)))
        quotes = list(dict.fromkeys(hint.slot for rank in by_rank for hint in rank if hint))
        hints = [own[:count] for own, count in zip(nearest, hinted, strict=True)]
        return _Recalled(quotes[: len(nearest[0]) - min(hinted)], hints, values)

    def _query(self, recalled: _Recalled, messages: Sequence[Message], start: int) -> Query:
        quotes = [self._styled_slot(slot) for slot in recalled.quotes]
        hints = [[RetrievedLine(self._styled_slot(slot), cosine) for slot, cosine in own] for own in recalled.hints]
        styled = self._styled(messages)
        transcript = self._maker.network.theta.model.prompt_builder.transcript(
            quotes, styled[:start], styled[start:], hints
        )
        by_output = None if recalled.values is None else recalled.values[transcript.replies]
        return Query(Pass(transcript.ids, transcript.outputs, by_output), transcript.targets)

    def _styled_slot(self, slot: Slot) -> Slot:
        return Slot("", self._voice(slot.text), question=slot.question and self._partner(slot.question))

    def _styled(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        return tuple(
            Message(role=m.role, content=(self._voice if m.role == "assistant" else self._partner)(m.content))
            for m in messages
        )


class EpisodeMaker:
    def __init__(
        self, network: GeneratorNetwork, activations: Activations, personas: Sequence[Persona], restyle: bool
    ) -> None:
        """Without `restyle`, real speakers keep their own way of writing."""
        self._restyle = restyle
        self.network, self.activations = network, activations
        self.interviewer = Interviewer(fact for persona in personas for fact in persona.facts)
        self.biographer = Biographer(x.text.lower() for p in personas for d in p.dialogues for x in lines_of(d))
        self._styles = Styles(network.theta.model.prompt_builder.tokenizer)

    def for_training(self, rng: random.Random, persona: Persona, queries: Sequence[Dialogue]) -> Episode:
        """The support is the speaker's other dialogues, their description as facts, or both."""
        others = [dialogue for dialogue in persona.dialogues if dialogue not in queries]
        dialogues = rng.sample(others, min(len(others), _MOST_SUPPORT))
        facts = [Fact(fact=fact) for fact in rng.sample(persona.facts, min(len(persona.facts), 5))]
        mixes: list[list[Dialogue | Fact]] = [[*dialogues], [*facts, *dialogues], [*facts]]
        support = rng.choices(mixes, [70, 22, 8])[0] or mixes[1]
        return self._episode(rng, support) if self._restyle else Episode(self, rng, support, (str, str))

    def for_validation(self, persona: Persona) -> Episode:
        """The first dialogue is left out, and the text is left as it is."""
        return Episode(self, random.Random(0), persona.dialogues[1 : 1 + _MOST_SUPPORT], (str, str))

    def real_questions(self, rng: random.Random, episode: Episode) -> list[Question]:
        """None for a team's own speakers: the patterns read only Persona-Chat's spelling."""
        return self.interviewer.questions(rng, [line.text for line in episode.lines], _QUESTIONS * self._restyle)

    def invented(self, rng: random.Random) -> tuple[Episode, list[Question]]:
        """A speaker of whom little or nothing is known, and what to ask them."""
        facts, chatter = rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 4, 6]), rng.choice([0, 0, 2, 5])
        support, questions = self.biographer.invent(rng, facts, rng.choice([1, 2, 2]), chatter * bool(facts))
        questions = questions[:_QUESTIONS] + [self.biographer.courtesy(rng)] * (rng.random() < 0.5)
        return self._episode(rng, support), rng.sample(questions, len(questions))

    def _episode(self, rng: random.Random, support: Sequence[Dialogue | Fact]) -> Episode:
        voice = self._styles.draw(rng)
        return Episode(self, rng, support, (voice, voice if rng.random() < 0.55 else self._styles.draw(rng)))
