"""Cuts dialogues and facts into the lines that a memory holds."""

import re
import textwrap
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from memiml_core.types.examples import Dialogue, Fact, Message

_LINE_LENGTH = 200
_CUE_LENGTH = 500
_SHORT_ANSWER_WORDS = 4
_QUESTION = re.compile(
    r"\?|(^|[.,!] |^(and|so) )(what'?s?|where'?s?|who'?s?|when|why|how|which|tell|describe|remind|name|any|"
    r"(do|did|does|are|were|is|have|has|can|could|would|will) (you|your|u|ur|there))\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![.!?])")


class Line(NamedTuple):
    """Something that the voice said. The partner's words are never a line, so their facts stay theirs."""

    text: str
    cue: str
    """What it replied to: the input whose key ω maps to this line's value."""
    question: str = ""
    """The partner's question, where the line is too short to make sense without it."""

    @property
    def passage(self) -> str:
        """The text by which a query finds the line."""
        return f"{self.question} {self.text}".strip()


def squeeze(text: str) -> str:
    """The text on one line, with single spaces."""
    return " ".join(text.split())


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(squeeze(text))


def asks(text: str) -> bool:
    return bool(_QUESTION.search(text))


def cue_of(messages: Sequence[Message]) -> str:
    """What a reply to these messages answers: the end of the last speaker's turn."""
    turn = list(takewhile(lambda message: message.role == messages[-1].role, reversed(messages[-3:])))
    return squeeze(" ".join(message.content for message in reversed(turn)))[-_CUE_LENGTH:]


def lines_of(example: Dialogue | Fact) -> list[Line]:
    if isinstance(example, Fact):
        return [Line(piece, cue=piece) for piece in _pieces(example.fact)]
    lines = []
    for turn, message in enumerate(example.messages):
        if message.role == "assistant":
            before = example.messages[max(0, turn - 3) : turn]
            cue = cue_of(before) if before else ""
            answers = cue.endswith("?") and before[-1].role == "user"
            is_short = len(re.findall(r"[\w']+", message.content)) <= _SHORT_ANSWER_WORDS
            question = sentences(cue)[-1][-_LINE_LENGTH:] if answers and is_short else ""
            lines += [Line(piece, cue or piece, question) for piece in _pieces(message.content)]
    return lines


def _pieces(text: str) -> list[str]:
    """A long message in runs of whole sentences, so that a fact near its end can be found and quoted."""
    pieces: list[str] = []
    for sentence in sentences(text):
        if pieces and len(pieces[-1]) + len(sentence) < _LINE_LENGTH:
            pieces[-1] += " " + sentence
        else:
            pieces += textwrap.wrap(sentence, _LINE_LENGTH)
    return pieces
