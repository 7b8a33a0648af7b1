"""The meta-test for dialogue: teach speakers' pasts, and predict their new conversations as the service would."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.dialogue.prompt.exchanges import Exchange, cue_of, exchanges_of
from memiml_core.runtime.learner import Features
from memiml_core.runtime.state import TaskState
from memiml_core.types import steps
from memiml_core.types.examples import Message
from memiml_core.types.predictions import Options
from memiml_training.datasets.dialogues import chats, desks, personachat
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.labelled import Split
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Figures
from memiml_training.evaluation.replies.judge import Judge
from memiml_training.evaluation.replies.measures import distinctness, gap, overlap, parroting, tokenised, word_f1

DATA_SETS: dict[str, Callable[[Path, Split, int | None], list[Speaker]]] = {
    "personachat": personachat.held_out_speakers,
    "realtalk": lambda folder, split, _: chats.read_realtalk(folder, split),
    "customer_care": lambda folder, split, _: desks.read_customer_care(folder, split),
}
CONDITIONS = ("own", "another-user", "no-support", "nearest-reply")
_CONTEXT_MESSAGES = 12


class Turn(NamedTuple):
    speaker: Speaker
    context: Sequence[Message]
    reply: str

    @property
    def words(self) -> int:
        """With one for the end mark."""
        return len(self.reply.split()) + 1


def turns_of(speakers: Sequence[Speaker], most: int | None = None) -> list[Turn]:
    """The voices' new messages that follow another; of very many, so many at even steps."""
    turns = [
        Turn(speaker, dialogue.messages[max(0, number - _CONTEXT_MESSAGES) : number], message.content)
        for speaker in speakers
        for dialogue in speaker.new
        for number, message in enumerate(dialogue.messages)
        if number and message.role == "assistant"
    ]
    count = min(most or len(turns), len(turns))
    return [turns[number * len(turns) // count] for number in range(count)]


def perplexity_of(turns: Sequence[Turn], losses: Sequence[float]) -> float:
    """Per word, so that models with different tokens compare."""
    return math.exp(sum(losses) / sum(turn.words for turn in turns))


class MetaTest:
    def __init__(self, learner: DialogueLearner, turns: Sequence[Turn], judge: Judge | None = None) -> None:
        self._learner, self.turns, self._judge = learner, turns, judge
        self._by_speaker: dict[Speaker, list[Turn]] = defaultdict(list)
        for turn in turns:
            self._by_speaker[turn.speaker].append(turn)
        self._own_losses: list[float] = []
        self._features: dict[str, Features] = {}

    def score(self, condition: str) -> Figures:
        if condition == "nearest-reply":
            return self.measure([reply for speaker in self._by_speaker for reply in self._nearest(speaker)])
        losses, replies = self.run(condition)
        figures = {"replies": len(losses), "perplexity": perplexity_of(self.turns, losses)}
        if condition == "own":
            self._own_losses = losses
        elif self._own_losses and len(set(names := [turn.speaker.name for turn in self.turns])) > 1:
            figures |= gap(losses, self._own_losses, [turn.words for turn in self.turns], names)
        return figures | self.measure(replies)

    def run(self, condition: str = "own", write: bool = True) -> tuple[list[float], list[str]]:
        """For each turn, the loss of the real reply, and the model's own reply."""
        results: list[tuple[float, str]] = []
        for speaker, turns in track(list(self._by_speaker.items()), condition):
            if condition == "no-support":
                state = TaskState("dialogue")
            else:
                state = self._state(speaker if condition == "own" else self._another(speaker))
            results += steps.run(
                steps.gather((self._turn(state, turn, write) for turn in turns), width=32, cost=16_000)
            )
        return [loss for loss, _ in results], [reply for _, reply in results]

    def measure(self, replies: Sequence[str]) -> Figures:
        references = [turn.reply for turn in self.turns]
        lines = {s: [text for example in s.past for _, text in exchanges_of(example)] for s in self._by_speaker}
        figures = {"word F1": 100 * fmean(map(word_f1, replies, references))}
        figures |= overlap(replies, references) | distinctness(replies) | self._consistency(replies)
        return figures | {"% verbatim": parroting(replies, [lines[turn.speaker] for turn in self.turns])}

    def controls(self) -> dict[str, Figures]:
        """What people's own replies score."""
        replies = [turn.reply for turn in self.turns]
        judge = {"judge": {"accuracy": self._judge.accuracy}} if self._judge else {}
        return {"people": distinctness(replies) | self._consistency(replies)} | judge

    def _state(self, speaker: Speaker) -> TaskState:
        learner, past = self._learner, speaker.past
        missing = {example.digest: example for example in past if example.digest not in self._features}
        self._features.update(zip(missing, steps.run(learner.encode_all(list(missing.values()))), strict=True))
        for row, fuller in steps.run(learner.extend(past, [self._features[e.digest] for e in past])).items():
            self._features[past[row].digest] = fuller
        return steps.run(learner.learn("dialogue", past, [self._features[example.digest] for example in past]))

    def _another(self, speaker: Speaker) -> Speaker:
        """Someone from the other side of the list: a neighbour may be the same person, or their partner."""
        speakers = list(self._by_speaker)
        start = speakers.index(speaker) + len(speakers) // 2
        others = (speakers[(start + step) % len(speakers)] for step in range(len(speakers)))
        return next((other for other in others if other.name.split("/")[-1] != speaker.name.split("/")[-1]), speaker)

    def _turn(self, state: TaskState, turn: Turn, write: bool) -> steps.Steps[tuple[float, str]]:
        learner = self._learner
        (real,) = yield from learner.score((yield from learner.prepare(state, turn.context)).model, [turn.reply])
        reply = (yield from learner.complete(state, turn.context, Options())).prediction.reply if write else ""
        return -sum(real.log_probabilities), reply

    def _nearest(self, speaker: Speaker) -> list[str]:
        """For each turn, what the voice replied to the most similar past message."""
        past: list[Exchange] = [e for example in speaker.past for e in exchanges_of(example, 10**6) if e.cue]
        cues = [exchange.cue for exchange in past] + [cue_of(turn.context) for turn in self._by_speaker[speaker]]
        keys = steps.run(self._learner.keys_of(cues))
        return [past[row].text for row in (keys[len(past) :] @ keys[: len(past)].T).argmax(1).tolist()]

    def _consistency(self, replies: Sequence[str]) -> Figures:
        if self._judge is None:
            return {}
        descriptions = [[*map(tokenised, turn.speaker.description)] for turn in self.turns]
        return {"C-score": self._judge.consistency([*map(tokenised, replies)], descriptions)}
