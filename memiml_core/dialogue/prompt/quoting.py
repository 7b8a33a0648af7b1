"""Chooses the lines that a prompt quotes: from the memory, a request's notes, and the conversation so far."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from memiml_core.dialogue.prompt.lines import Line, asks, cue_of, lines_of, sentences
from memiml_core.dialogue.prompt.transcript import ANSWER_COSINE, RetrievedLine
from memiml_core.method.memory import Slot
from memiml_core.types.config import GeneratorConfig
from memiml_core.types.examples import Dialogue, Fact, Message
from memiml_core.types.steps import Steps

_SEARCHED_LINES, _SEARCHED_LENGTH = 64, 4000

Cosines = Callable[[Sequence[Line]], Steps[Tensor]]
"""How near each line's key is to the cue's."""


class Quoted(NamedTuple):
    quotes: list[Slot]
    hints: list[RetrievedLine]


def choose_lines(
    config: GeneratorConfig,
    read: Sequence[RetrievedLine],
    notes: Sequence[str],
    context: Sequence[Message],
    cosines: Cosines,
) -> Steps[Quoted]:
    """`read` is what the memory gave, nearest first."""
    noted = [line for note in notes[:_SEARCHED_LINES] for line in lines_of(Fact(fact=_shortened(note)))]
    nearest_notes = (yield from _ranked(noted[:_SEARCHED_LINES], cosines))[: config.memory.neighbours]
    lines = _nearest_first([*read[: config.quote_count], *nearest_notes])
    if not (config.hints and asks(cue_of(context))):
        return Quoted([line.slot for line in lines], [])
    bar = ANSWER_COSINE - config.question_bonus
    if not lines or lines[0].cosine < bar:
        # The voice may have given the answer in this conversation, however far back.
        said = yield from _ranked(_statements(context), cosines)
        lines = [hint for hint in said[:1] if hint.cosine > bar] + lines
    hints = [RetrievedLine(slot, cosine + config.question_bonus) for slot, cosine in lines[: config.hints]]
    return Quoted([line.slot for line in lines[config.hints :]], hints)


def _statements(context: Sequence[Message]) -> list[Line]:
    recent = (Message(role=m.role, content=_shortened(m.content)) for m in context[-2 * _SEARCHED_LINES :])
    said = lines_of(Dialogue.model_construct(messages=tuple(recent)))
    return [line for line in said if not all(map(asks, sentences(line.text)))][-_SEARCHED_LINES:]


def _ranked(lines: Sequence[Line], cosines: Cosines) -> Steps[list[RetrievedLine]]:
    if not lines:
        return []
    slots = [Slot("", line.text, question=line.question) for line in lines]
    return _nearest_first(list(map(RetrievedLine, slots, (yield from cosines(lines)).tolist())))


def _nearest_first(hints: Sequence[RetrievedLine]) -> list[RetrievedLine]:
    return sorted(hints, key=lambda hint: -hint.cosine)


def _shortened(text: str) -> str:
    return text.strip()[:_SEARCHED_LENGTH]
