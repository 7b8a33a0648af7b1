"""Lays out remembered exchanges and a conversation as the language model's input.

    Earlier:
    Fact: I work as a welder.

    A: Where is order [number]?
    B: Sorry [name], I'll check.

    Now:
    A: What do you do?
    B:

Every message is put on one line, so no text can pass for another speaker's.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from memiml_core.dialogue.model.language_model import TurnTokenizer
from memiml_core.dialogue.prompt.exchanges import Exchange
from memiml_core.dialogue.prompt.privacy import PLACEHOLDER
from memiml_core.types.examples import Message

_WINDOW = 256
"""Tokens of a support dialogue that are read as one sequence."""
_CUE_TOKENS = 48


class Quote(NamedTuple):
    exchange: Exchange
    is_fact: bool
    order: int
    """Later ones have higher numbers."""


class Transcript(NamedTuple):
    """The token at `ids[outputs[i]]` is followed by `targets[i]`, in reply number `replies[i]`."""

    ids: list[int]
    outputs: list[int]
    targets: list[int]
    replies: list[int]

    @classmethod
    def starting_with(cls, ids: Sequence[int]) -> "Transcript":
        return cls(list(ids), [], [], [])

    def add_reply(self, tokens: Sequence[int], end_of_turn: int, number: int) -> None:
        """Appends a reply's tokens, and marks them and the turn's end as the ones to predict."""
        self.outputs.extend(range(len(self.ids) - 1, len(self.ids) + len(tokens)))
        self.targets.extend([*tokens, end_of_turn])
        self.replies.extend([number] * (len(tokens) + 1))
        self.ids.extend(tokens)


class PromptBuilder:
    def __init__(self, tokenizer: TurnTokenizer, context_tokens: int) -> None:
        self._tokenizer, self._context_tokens = tokenizer, context_tokens
        self._end = tokenizer.end_of_turn
        self._labels = {"user": tokenizer.encode("A:"), "assistant": tokenizer.encode("B:")}
        self._fact = tokenizer.encode("Fact:")
        self._earlier, self._now = ([*tokenizer.encode(title), self._end] for title in ("Earlier:", "Now:"))

    def prompt(self, quotes: Sequence[Quote], context: Sequence[Message]) -> list[int]:
        """The input from which the voice's next reply continues."""
        return self.preamble(quotes) + self.conversation(context)

    def conversation(self, context: Sequence[Message]) -> list[int]:
        """What follows the preamble in a prompt."""
        return [*self._recent(context)[1], *self._labels["assistant"]]

    def preamble(self, quotes: Sequence[Quote]) -> list[int]:
        """All that precedes the conversation. Quotes go oldest first: that is how the model tells what is current."""
        ids = list(self._earlier)
        last_cue = ""
        for quote in sorted(quotes, key=lambda quote: quote.order):
            if quote.exchange.cue and quote.exchange.cue == last_cue:  # Two lines of one turn.
                ids[-1:] = [*self._turn("assistant", quote.exchange.text), self._end]
            else:
                ids += self.quoted(quote)
            last_cue = quote.exchange.cue
        return ids + self._now

    def quoted(self, quote: Quote) -> list[int]:
        cue, text = quote.exchange
        label = self._fact if quote.is_fact else self._labels["assistant"]
        return [*self._cue(cue), *label, *self._tokenizer.tokens(text), self._end, self._end]

    def shown(self, context: Sequence[Message]) -> int:
        """How many of a conversation's last messages a prompt holds."""
        return self._recent(context)[0]

    def continuation(self, context: Sequence[Message], scored: Sequence[Message]) -> Transcript:
        """What follows a preamble: the recent context, then messages whose `assistant` turns are to be predicted."""
        transcript = Transcript.starting_with(self._recent(context)[1])
        for number, message in enumerate(scored):
            self._add(transcript, message.role, message.content, number)
        return transcript

    def windows(self, exchanges: Iterable[Exchange]) -> Iterator[Transcript]:
        """A support dialogue as conversations with nothing quoted. A reply's number is its exchange's.

        Placeholders are read but not predicted, so that the token memory never offers one.
        """
        window, last_cue = Transcript.starting_with(self.preamble(())), ""
        for number, (cue, text) in enumerate(exchanges):
            if len(window.ids) >= _WINDOW:
                yield window
                window, last_cue = Transcript.starting_with(self.preamble(())), ""
            window.ids.extend(self._cue(cue) if cue != last_cue else ())
            first, last_cue = len(window.targets), cue
            self._add(window, "assistant", text, number)
            if hidden := [match.span() for match in PLACEHOLDER.finditer(f" {text}")]:
                spans = pairwise([0, *self._tokenizer.encode_with_ends(f" {text}")[1]])
                for row, (start, end) in reversed(list(enumerate(spans, start=first))):
                    if any(start < stop and end > begin for begin, stop in hidden):
                        del window.outputs[row], window.targets[row], window.replies[row]
        yield window

    def _add(self, transcript: Transcript, role: str, text: str, number: int) -> None:
        if role == "assistant":
            transcript.ids.extend(self._labels[role])
            transcript.add_reply(self._tokenizer.tokens(text), self._end, number)
            transcript.ids.append(self._end)
        else:
            transcript.ids.extend(self._turn(role, text, self._context_tokens))

    def _cue(self, cue: str) -> list[int]:
        return self._turn("user", cue, _CUE_TOKENS) if cue else []

    def _turn(self, role: str, text: str, most: int | None = None) -> list[int]:
        """A message of more than `most` tokens loses its middle."""
        tokens = self._tokenizer.tokens(text)
        if most and len(tokens) > most:
            tokens = tokens[: most // 2] + tokens[-most // 2 :]
        return [*self._labels[role], *tokens, self._end]

    def _recent(self, context: Sequence[Message]) -> tuple[int, list[int]]:
        """The last whole messages that fit in the context, and at least one."""
        count, ids = 0, list[int]()
        for message in reversed(context):
            turn = self._turn(message.role, message.content, self._context_tokens)
            if ids and len(ids) + len(turn) > self._context_tokens:
                break
            count, ids = count + 1, turn + ids
        return count, ids
