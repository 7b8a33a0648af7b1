"""Dialogue episodes: a speaker's support set, its memory, and turns to predict from it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from memiml_core.dialogue.language_model import Pass
from memiml_core.dialogue.lines import Line, cue_of, lines_of
from memiml_core.dialogue.network import GeneratorNetwork
from memiml_core.examples import Dialogue, Fact, Message
from memiml_core.memory import Memory, Slot
from memiml_core.steps import run
from memiml_training.datasets.personachat import Persona
from memiml_training.dialogue.activations import Activations
from memiml_training.dialogue.interviews import Interviewer
from memiml_training.dialogue.styles import Style, Styles

Help = Literal["none", "values", "quotes"]
"""What a reply gets from the memory: nothing, V̂ alone, or V̂ and the lines as text."""

_MOST_SUPPORT = 8
_QUESTIONS = 4


@dataclass(frozen=True)
class Query:
    inputs: Pass
    targets: list[int]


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
        keys, self.states = maker.activations.lines([line.passage for line in self.lines])
        self.cues = maker.activations.cues([line.cue for line in self.lines])
        with torch.no_grad():
            values = maker.network.theta.values(self.states)
        slots = [Slot("", line.text, question=line.question) for line in self.lines]
        self.memory = run(
            Memory.write(maker.network.config.memory.capacity, slots, keys, cues=self.cues, values=values)
        )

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
        quotes, values = self._recall([cue_of(messages[:turn]) if turn else "" for turn in turns])
        return self._query(
            quotes if help == "quotes" else [], None if help == "none" else values, messages[:stop], start
        )

    def interview(self, dialogue: Dialogue) -> Query | None:
        """Direct questions, sometimes after the start of a real conversation."""
        rng, interviewer = self._rng, self._maker.interviewer
        subjects = interviewer.subjects(rng, [line.text for line in self.lines], _QUESTIONS)
        if not subjects:
            return None
        questions = [interviewer.ask(rng, subject) for subject in subjects]
        quotes, values = self._recall(questions)
        answers = [interviewer.answer(rng, subject, [slot.text for slot in quotes]) for subject in subjects]
        kept = [number for number, answer in enumerate(answers) if answer]
        messages = list(dialogue.messages[: rng.choice([0, 0, 2])])
        start = len(messages)
        for question, answer in zip(questions, answers, strict=True):
            if answer:
                messages += [
                    Message(role="user", content=question),
                    Message(role="assistant", content=answer),
                ]
        return self._query(quotes, values[kept], messages, start) if kept else None

    def _recall(self, cues: Sequence[str]) -> tuple[list[Slot], Tensor]:
        """Each cue's V̂, and the slots nearest to any of them."""
        reading, values = self._maker.network.recall(self.memory, self._maker.activations.cues(cues))
        nearest_first = dict.fromkeys(reading.rows.T.flatten().tolist())
        count = reading.rows.shape[1] + len(cues) // 2
        return [self.memory.slots[row] for row in nearest_first][:count], values

    def _query(self, quotes: Sequence[Slot], values: Tensor | None, messages: Sequence[Message], start: int) -> Query:
        quotes = [Slot("", self._voice(q.text), question=q.question and self._partner(q.question)) for q in quotes]
        styled = self._styled(messages)
        transcript = self._maker.network.theta.model.scribe.transcript(quotes, styled[:start], styled[start:])
        by_output = None if values is None else values[transcript.replies]
        return Query(Pass(transcript.ids, transcript.outputs, by_output), transcript.targets)

    def _styled(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        return tuple(
            Message(role=m.role, content=(self._voice if m.role == "assistant" else self._partner)(m.content))
            for m in messages
        )


class EpisodeMaker:
    def __init__(self, network: GeneratorNetwork, activations: Activations, interviewer: Interviewer) -> None:
        self.network, self.activations, self.interviewer = network, activations, interviewer
        self._styles = Styles(network.theta.model.scribe.tokenizer)

    def for_training(self, rng: random.Random, persona: Persona, queries: Sequence[Dialogue]) -> Episode:
        """The support is the speaker's other dialogues, their description as facts, or both."""
        others = [dialogue for dialogue in persona.dialogues if dialogue not in queries]
        dialogues = rng.sample(others, min(len(others), _MOST_SUPPORT))
        facts = [Fact(fact=fact) for fact in rng.sample(persona.facts, min(len(persona.facts), 5))]
        mixes: list[list[Dialogue | Fact]] = [[*dialogues], [*facts, *dialogues], [*facts]]
        support = rng.choices(mixes, [65, 27, 8])[0] or mixes[1] or [*queries]
        voice = self._styles.draw(rng)
        return Episode(self, rng, support, (voice, voice if rng.random() < 0.55 else self._styles.draw(rng)))

    def for_validation(self, persona: Persona) -> Episode:
        """The first dialogue is left out, and the text is left as it is."""
        return Episode(self, random.Random(0), persona.dialogues[1 : 1 + _MOST_SUPPORT], (str, str))
