"""The meta-test for dialogue: leave one of a speaker's dialogues out, and predict it from the others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import stdev
from typing import NamedTuple
from unittest.mock import patch

from memiml_core import steps
from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.errors import InvalidInputError
from memiml_core.examples import Dialogue
from memiml_core.learner import Features
from memiml_core.state import TaskState
from memiml_training.datasets.personachat import Persona
from memiml_training.progress import track
from memiml_training.stages import Figures


class Condition(NamedTuple):
    state: Callable[[TaskState, TaskState], TaskState]
    """The state to reply from, given the speaker's own and another's."""
    quotes: bool = True
    versus: str = "own"


CONDITIONS = {
    "own": Condition(lambda own, other: own),
    "another-user": Condition(lambda own, other: other),
    "no-support": Condition(lambda own, other: TaskState("dialogue")),
    "no-inner-loop": Condition(lambda own, other: replace(own, weights={})),
    "own-value": Condition(lambda own, other: own, quotes=False),
    "shuffled-value": Condition(lambda own, other: replace(own, memory=other.memory), quotes=False, versus="own-value"),
}
"""The last two switch the retrieved text off and keep the speaker's θ′, so they differ in V̂ alone."""


def evaluate_generator(
    learner: DialogueLearner, personas: Sequence[Persona], conditions: Sequence[str], dialogues: int | None
) -> dict[str, Figures]:
    """Per-word perplexity: the replies' total loss over their words, plus one end mark each."""
    if unknown := set(conditions) - CONDITIONS.keys():
        raise InvalidInputError(f"Unknown benchmark {unknown.pop()!r}. Choose from {', '.join(CONDITIONS)}.")

    @cache
    def features(dialogue: Dialogue) -> Features:
        return steps.run(learner.encode(dialogue))

    @cache
    def state(speaker: int, left_out: int) -> TaskState:
        support = [dialogue for turn, dialogue in enumerate(personas[speaker].dialogues) if turn != left_out]
        return steps.run(learner.learn("dialogue", support, [features(dialogue) for dialogue in support]))

    losses = {name: [0.0] * len(personas) for name in conditions}
    words = [0] * len(personas)
    for speaker in track(range(len(personas)), "speakers"):
        for left_out, dialogue in enumerate(personas[speaker].dialogues[:dialogues]):
            own, other = state(speaker, left_out), state((speaker + 1) % len(personas), left_out)
            words[speaker] += sum(len(dialogue.messages[turn].content.split()) + 1 for turn in _replies(dialogue))
            for name in conditions:
                condition = CONDITIONS[name]
                losses[name][speaker] += _loss(learner, condition.state(own, other), dialogue, condition.quotes)
    table = {name: {"perplexity": math.exp(sum(own) / sum(words))} for name, own in losses.items()}
    for name in conditions:
        if (versus := CONDITIONS[name].versus) != name and versus in losses and len(personas) > 1:
            table[name] |= _gap(losses[name], losses[versus], words)
    return table


def _replies(dialogue: Dialogue) -> list[int]:
    """The turns that answer something."""
    return [turn for turn, message in enumerate(dialogue.messages) if turn and message.role == "assistant"]


def _loss(learner: DialogueLearner, state: TaskState, dialogue: Dialogue, quotes: bool) -> float:
    network, messages = learner.network, dialogue.messages
    jobs = (learner.reply_loss(state, messages[:turn], messages[turn].content) for turn in _replies(dialogue))
    with patch.object(network, "config", network.config.model_copy(update={} if quotes else {"quote_lines": False})):
        return sum(steps.run(steps.gather(jobs, width=16, tokens=1024)))


def _gap(losses: Sequence[float], reference: Sequence[float], words: Sequence[int]) -> Figures:
    """How much higher the perplexity is than the reference's, with its standard error over speakers."""
    gaps = [own - other for own, other in zip(losses, reference, strict=True)]
    mean = sum(gaps) / sum(words)
    error = stdev(gap - mean * count for gap, count in zip(gaps, words, strict=True)) * len(gaps) ** 0.5 / sum(words)
    return {"% above": 100 * math.expm1(mean), "standard error": 100 * math.exp(mean) * error}
