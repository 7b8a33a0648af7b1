"""Lays out remembered lines and a conversation as the language model's input.

Speakers are marked by learned embeddings with negative ids, which no text can tokenise to.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from memiml_core.dialogue.model.language_model import TurnTokenizer
from memiml_core.dialogue.prompt.exchanges import Exchange, sentences
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.types.examples import Message

LINE_LENGTH = 200
MARKERS = START, MEMORY, PARTNER, VOICE = -1, -2, -3, -4
GRADES = (-5, -6, -7, -8, -9)
"""They mark a hint, from unrelated to the cue up to a sure answer."""
ANSWER_COSINE = 0.45
"""A model with `hints` takes a line that is nearer than this to a question for its answer."""
_GRADE_EDGES = [ANSWER_COSINE + offset for offset in (-0.2, -0.08, 0.02, 0.14)]
_MARKER_OF_ROLE = {"user": PARTNER, "assistant": VOICE}
_MESSAGE_TOKENS = 256
_QUOTE_TOKENS = 64
_SHORT_ANSWER_WORDS = 4


class RetrievedLine(NamedTuple):
    exchange: Exchange
    cosine: float
    """Between its key and the cue's."""


def question_of(exchange: Exchange) -> str:
    """The partner's question, where the line is too short to make sense without it."""
    is_short = len(re.findall(r"[\w']+", exchange.text)) <= _SHORT_ANSWER_WORDS
    return sentences(exchange.cue)[-1][-LINE_LENGTH:] if is_short and exchange.cue.endswith("?") else ""


class MarkedPromptBuilder:
    def __init__(self, tokenizer: TurnTokenizer, context_tokens: int) -> None:
        self._tokenizer, self._context_tokens = tokenizer, context_tokens

    def prompt(
        self, quotes: Sequence[Exchange], context: Sequence[Message], hints: Sequence[RetrievedLine]
    ) -> list[int]:
        """The input from which the voice's next reply continues.

        Lines come nearest first and are written nearest last, where the model attends most.
        """
        graded = [(hint.exchange, GRADES[bisect_left(_GRADE_EDGES, hint.cosine)]) for hint in reversed(hints)]
        quoted = [token for exchange in reversed(quotes) for token in self._quoted(exchange, MEMORY)]
        hinted = [token for exchange, grade in graded for token in self._quoted(exchange, grade)]
        return [START, *quoted, START, *self._recent(context), *hinted, VOICE]

    def transcript(self, messages: Sequence[Message], length: int) -> Transcript:
        """The first `length` tokens of a conversation with nothing quoted. The voice's turns are to be predicted."""
        whole = Transcript.starting_with([START, START])
        for number, message in enumerate(messages):
            tokens = self._tokenizer.tokens(message.content)[:_MESSAGE_TOKENS]
            whole.ids.append(_MARKER_OF_ROLE[message.role])
            if message.role == "assistant":
                whole.add_reply(tokens, self._tokenizer.end_of_turn, number)
            else:
                whole.ids.extend(tokens)
        kept = bisect_left(whole.outputs, length)
        return Transcript(whole.ids[:length], whole.outputs[:kept], whole.targets[:kept], whole.replies[:kept])

    def _quoted(self, exchange: Exchange, marker: int) -> list[int]:
        question = question_of(exchange)
        asked = [PARTNER, *self._tokenizer.tokens(question)[-_QUOTE_TOKENS:]] if question else []
        return [*asked, marker, *self._tokenizer.tokens(exchange.text)[:_QUOTE_TOKENS]]

    def _recent(self, context: Sequence[Message]) -> list[int]:
        """The last whole messages that fit in the context, or the end of a last one that does not."""
        ids: list[int] = []
        for message in reversed(context):
            tokens = self._tokenizer.tokens(message.content)
            if ids and len(ids) + len(tokens) >= self._context_tokens:
                break
            ids = [_MARKER_OF_ROLE[message.role], *tokens[-self._context_tokens :], *ids]
        return ids
