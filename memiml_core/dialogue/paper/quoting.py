"""Chooses the lines that a prompt quotes: from the memory, a request's notes, and the conversation so far."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from memiml_core.dialogue.paper.transcript import ANSWER_COSINE, LINE_LENGTH, RetrievedLine
from memiml_core.dialogue.prompt.exchanges import Exchange, cue_of, passing_exchanges, sentences
from memiml_core.types.config import GeneratorConfig
from memiml_core.types.examples import Message
from memiml_core.types.steps import Steps

# Weights that were trained with `hints` expect them after exactly the messages that this matches.
_QUESTION = re.compile(
    r"\?|(^|[.,!] |^(and|so) )(what'?s?|where'?s?|who'?s?|when|why|how|which|tell|describe|remind|name|any|"
    r"(do|did|does|are|were|is|have|has|can|could|would|will) (you|your|u|ur|there))\b",
    re.IGNORECASE,
)

Cosines = Callable[[Sequence[Exchange]], Steps[Tensor]]
"""How near each line's key is to the cue's."""


class Quoted(NamedTuple):
    quotes: list[Exchange]
    hints: list[RetrievedLine]


def choose_lines(
    config: GeneratorConfig,
    read: Sequence[RetrievedLine],
    notes: Sequence[str],
    context: Sequence[Message],
    cosines: Cosines,
) -> Steps[Quoted]:
    """`read` is what the memory gave, nearest first."""
    noted, said = passing_exchanges(context, notes, LINE_LENGTH)
    nearest_notes = (yield from _ranked(noted, cosines))[: config.memory.neighbours]
    lines = _nearest_first([*read[: config.quote_count], *nearest_notes])
    if not (config.hints and _QUESTION.search(cue_of(context))):
        return Quoted([line.exchange for line in lines], [])
    bar = ANSWER_COSINE - config.question_bonus
    if not lines or lines[0].cosine < bar:
        # The voice may have given the answer in this conversation, however far back.
        statements = [line for line in said if not all(map(_QUESTION.search, sentences(line.text)))]
        lines = [line for line in (yield from _ranked(statements, cosines))[:1] if line.cosine > bar] + lines
    hints = [RetrievedLine(exchange, cosine + config.question_bonus) for exchange, cosine in lines[: config.hints]]
    return Quoted([line.exchange for line in lines[config.hints :]], hints)


def _ranked(lines: Sequence[Exchange], cosines: Cosines) -> Steps[list[RetrievedLine]]:
    return _nearest_first(list(map(RetrievedLine, lines, (yield from cosines(lines)).tolist()))) if lines else []


def _nearest_first(lines: Sequence[RetrievedLine]) -> list[RetrievedLine]:
    return sorted(lines, key=lambda line: -line.cosine)
