"""The meta-test for dialogue: leave one of a speaker's dialogues out, and predict it from the others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import stdev
from typing import NamedTuple

from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.dialogue.prompt.lines import lines_of
from memiml_core.runtime.bundle import Bundle
from memiml_core.runtime.learner import Features
from memiml_core.runtime.state import TaskState
from memiml_core.types import steps
from memiml_core.types.examples import Dialogue, Message
from memiml_core.types.predictions import Options
from memiml_training.datasets.personachat import Persona
from memiml_training.dialogue.conditions import CONDITIONS, Condition
from memiml_training.dialogue.judge import Judge
from memiml_training.dialogue.measures import distinctness, overlap, parroting, tokenised
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Figures

_FINE_TUNING_RATE = 0.005


class Turn(NamedTuple):
    speaker: int
    left_out: int
    context: Sequence[Message]
    reply: str

    @property
    def words(self) -> int:
        """With one for the end mark."""
        return len(self.reply.split()) + 1


class MetaTest:
    def __init__(self, personas: Sequence[Persona], dialogues: int | None, judge: Judge | None) -> None:
        self._personas, self._judge = personas, judge
        self._dialogues = [
            [Turn(speaker, left_out, own.messages[:n], m.content) for n, m in enumerate(own.messages) if _scored(n, m)]
            for speaker, persona in enumerate(personas)
            for left_out, own in enumerate(persona.dialogues[:dialogues])
        ]
        self.turns = [turn for own in self._dialogues for turn in own]
        self._losses: dict[str, list[float]] = {}
        self._state = cache(self._learn)
        self._features: Callable[[DialogueLearner, Dialogue], Features] = cache(
            lambda learner, dialogue: steps.run(learner.encode(dialogue))
        )

    def score(self, learner: DialogueLearner, name: str) -> Figures:
        losses, replies = self.play(learner, CONDITIONS[name])
        self._losses[name] = losses
        figures = {"perplexity": self._per_word(losses)}
        if (versus := CONDITIONS[name].versus) != name and versus in self._losses and len(self._personas) > 1:
            figures |= self._gap(losses, self._losses[versus])
        return figures | (self.measure(replies) if CONDITIONS[name].replies else {})

    def perplexity(self, learner: DialogueLearner) -> float:
        return self._per_word(self.play(learner, Condition(replies=False))[0])

    def controls(self) -> dict[str, Figures]:
        """What people's own replies score, also against another speaker's description."""
        replies = [turn.reply for turn in self.turns]
        return {"people": distinctness(replies) | self._consistency(replies)} | (
            {"people, wrong persona": self._consistency(replies, shift=1), "judge": {"accuracy": self._judge.accuracy}}
            if self._judge
            else {}
        )

    def play(self, learner: DialogueLearner, condition: Condition) -> tuple[list[float], list[str]]:
        """For each turn, the loss of the real reply and the model's own reply."""
        played: list[tuple[float, str]] = []
        for turns in track([turns for turns in self._dialogues if turns], "dialogues"):
            speaker, left_out, *_ = turns[0]
            own, other = (self._state(learner, (speaker + n) % len(self._personas), left_out) for n in (0, 1))
            jobs = (_play(learner, condition.state(own, other), turn, condition.replies) for turn in turns)
            with condition.applied(learner.network):
                played += steps.run(steps.gather(jobs, width=16, cost=8192))
        return [loss for loss, _ in played], [reply for _, reply in played]

    def measure(self, replies: Sequence[str]) -> Figures:
        supports = [[x.text for d in self._support(t.speaker, t.left_out) for x in lines_of(d)] for t in self.turns]
        figures = overlap(replies, [turn.reply for turn in self.turns]) | distinctness(replies)
        return figures | self._consistency(replies) | {"% verbatim": parroting(replies, supports)}

    def _per_word(self, losses: Sequence[float]) -> float:
        """Perplexity from the replies' total loss over their words, plus one end mark each."""
        return math.exp(sum(losses) / sum(turn.words for turn in self.turns))

    def _consistency(self, replies: Sequence[str], shift: int = 0) -> Figures:
        if self._judge is None:
            return {}
        described = [self._personas[(t.speaker + shift) % len(self._personas)].descriptions for t in self.turns]
        own = [each[t.left_out % len(each)] for each, t in zip(described, self.turns, strict=True)]
        return {"C-score": self._judge.consistency([*map(tokenised, replies)], [[*map(tokenised, d)] for d in own])}

    def _support(self, speaker: int, left_out: int) -> list[Dialogue]:
        return [dialogue for number, dialogue in enumerate(self._personas[speaker].dialogues) if number != left_out]

    def _learn(self, learner: DialogueLearner, speaker: int, left_out: int) -> TaskState:
        support = self._support(speaker, left_out)
        return steps.run(learner.learn("dialogue", support, [self._features(learner, own) for own in support]))

    def _gap(self, losses: Sequence[float], reference: Sequence[float]) -> Figures:
        """How much higher the perplexity is than the reference's, with its standard error over speakers."""
        gaps, words = [0.0] * len(self._personas), [0] * len(self._personas)
        for turn, own, other in zip(self.turns, losses, reference, strict=True):
            gaps[turn.speaker] += own - other
            words[turn.speaker] += turn.words
        mean = sum(gaps) / sum(words)
        spread = stdev(gap - mean * count for gap, count in zip(gaps, words, strict=True))
        error = spread * len(gaps) ** 0.5 / sum(words)
        return {"% above": 100 * math.expm1(mean), "standard error": 100 * math.exp(mean) * error}


def for_fine_tuning(bundle: Bundle, rate: float = _FINE_TUNING_RATE) -> Bundle:
    """The same weights, with one epoch of plain SGD on every LoRA weight in place of the inner loop."""
    config = bundle.manifest.model
    inner_loop = config.inner_loop.model_copy(update={"steps": 1, "rate": rate})
    changed = config.model_copy(update={"adapts": "lora", "inner_loop": inner_loop})
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"model": changed}))


def _scored(number: int, message: Message) -> bool:
    return number > 0 and message.role == "assistant"


def _play(learner: DialogueLearner, state: TaskState, turn: Turn, replies: bool) -> steps.Steps[tuple[float, str]]:
    decoder, _ = yield from learner.decoder(state, turn.context, Options())
    opening = yield from decoder.read_prompt(spare=len(learner.network.theta.model.prompt_builder.tokens(turn.reply)))
    loss = yield from decoder.loss(opening, turn.reply)
    return loss, (yield from decoder.replies(opening))[0].text if replies else ""
