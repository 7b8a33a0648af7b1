"""Cuts dialogues and facts into the exchanges that a memory holds."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from memiml_core.types.examples import Dialogue, Fact, Message

LINE_LENGTH, CUE_LENGTH = 400, 300
SEARCHED_LINES, SEARCHED_LENGTH = 64, 4000
"""How many of a request's notes and earlier lines are searched, and how much of each."""
_CUE_MESSAGES = 3
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![.!?])")


class Exchange(NamedTuple):
    cue: str
    """The partner's turn that the line answered. Empty for a fact, or where the voice spoke first."""
    text: str
    """The voice's line."""


def squeeze(text: str) -> str:
    """The text on one line, with single spaces."""
    return " ".join(text.split())


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(squeeze(text))


def last_turn(messages: Sequence[Message]) -> list[Message]:
    """The last few messages that the last speaker sent in a row."""
    recent = reversed(messages[-_CUE_MESSAGES:])
    return list(takewhile(lambda message: message.role == messages[-1].role, recent))[::-1]


def without_repeats(messages: Sequence[Message]) -> list[Message]:
    """A conversation with each message and reply that recur kept only at their last. A model copies such a pattern."""
    pairs = {pair: turn for turn, pair in enumerate(pairwise(messages)) if pair[0].role != pair[1].role == "assistant"}
    repeats = {turn for turn, pair in enumerate(pairwise(messages)) if pairs.get(pair, turn) != turn}
    return [message for turn, message in enumerate(messages) if turn not in repeats and turn - 1 not in repeats]


def cue_of(messages: Sequence[Message]) -> str:
    """What a reply to these messages answers: the last turn. A long one loses its middle."""
    return shortened(" ".join(message.content for message in last_turn(messages)), CUE_LENGTH)


def shortened(text: str, length: int) -> str:
    """The text on one line, without its middle if it is longer than about this."""
    if len(text := squeeze(text)) <= length:
        return text
    start, end = text[: length // 2], text[-length // 2 :]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"


def exchanges_of(example: Dialogue | Fact, length: int = LINE_LENGTH) -> Iterator[Exchange]:
    if isinstance(example, Fact):
        return (Exchange("", piece) for piece in _pieces(example.fact, length))
    return exchanges_in(example.messages, length)


def exchanges_in(messages: Sequence[Message], length: int = LINE_LENGTH) -> Iterator[Exchange]:
    """An exchange for each of the voice's messages. Those of one turn share its cue."""
    cue = ""
    for turn, message in enumerate(messages):
        if message.role == "assistant":
            if turn and messages[turn - 1].role == "user":
                cue = cue_of(messages[max(0, turn - _CUE_MESSAGES) : turn])
            yield from (Exchange(cue, piece) for piece in _pieces(message.content, length))


def passing_exchanges(
    earlier: Sequence[Message], notes: Sequence[str], length: int = LINE_LENGTH
) -> tuple[list[Exchange], list[Exchange]]:
    """What only one request holds: its notes, and what the voice said earlier in its conversation."""
    noted = [_pieces(shortened(note, SEARCHED_LENGTH), length) for note in notes[:SEARCHED_LINES]]
    recent = earlier[-2 * SEARCHED_LINES :]
    said = exchanges_in([Message(role=m.role, content=shortened(m.content, SEARCHED_LENGTH)) for m in recent], length)
    return [Exchange("", piece) for pieces in noted for piece in pieces][:SEARCHED_LINES], list(said)[-SEARCHED_LINES:]


def _pieces(text: str, length: int) -> list[str]:
    """A long message in runs of whole sentences, so that a fact near its end can be found and quoted."""
    pieces: list[str] = []
    for sentence in sentences(text):
        if pieces and len(pieces[-1]) + len(sentence) < length:
            pieces[-1] += " " + sentence
        else:
            pieces += [sentence] if len(sentence) <= length else textwrap.wrap(sentence, length, break_on_hyphens=False)
    return pieces
