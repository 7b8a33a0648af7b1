"""Lays out remembered lines and a conversation as the language model's input.

Speakers are marked by learned embeddings with negative ids, which no text can tokenise to.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from memiml_core.backbones import Tokenizer
from memiml_core.dialogue.lines import squeeze
from memiml_core.examples import Message
from memiml_core.memory import Slot

MARKERS = START, MEMORY, PARTNER, VOICE = -1, -2, -3, -4
_MARKER_OF_ROLE = {"user": PARTNER, "assistant": VOICE}
_MESSAGE_TOKENS = 256
_QUOTE_TOKENS = 64


@dataclass
class Transcript:
    """The token at `ids[outputs[i]]` is followed by `targets[i]`, in reply number `replies[i]`."""

    ids: list[int]
    outputs: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    replies: list[int] = field(default_factory=list)

    def cut(self, length: int) -> "Transcript":
        kept = bisect_left(self.outputs, length)
        return Transcript(self.ids[:length], self.outputs[:kept], self.targets[:kept], self.replies[:kept])


class Scribe:
    def __init__(self, tokenizer: Tokenizer, context_tokens: int) -> None:
        self.tokenizer, self.context_tokens = tokenizer, context_tokens
        # Messages are put on one line, so a line break can only be the end of a turn.
        self.end_of_turn = tokenizer.encode("\n")[-1]

    def tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(" " + squeeze(text))

    def prompt(self, quotes: Sequence[Slot], context: Sequence[Message]) -> list[int]:
        """The input from which the voice's next reply continues."""
        return [*self.transcript(quotes, context, ()).ids, VOICE]

    def transcript(self, quotes: Sequence[Slot], context: Sequence[Message], scored: Sequence[Message]) -> Transcript:
        """The quotes, the recent context, then messages whose `assistant` turns are to be predicted.

        `quotes` come nearest first and are written nearest last, where the model attends most.
        """
        ids = [START]
        for slot in reversed(quotes):
            if slot.question:
                ids += [PARTNER, *self.tokens(slot.question)[-_QUOTE_TOKENS:]]
            ids += [MEMORY, *self.tokens(slot.text)[:_QUOTE_TOKENS]]
        transcript = Transcript([*ids, START, *self._recent(context)])
        reply = 0
        for message in scored:
            tokens = self.tokens(message.content)
            kept = tokens[:_MESSAGE_TOKENS]
            if message.role == "assistant":
                targets = [*tokens, self.end_of_turn][: len(kept) + 1]
                transcript.outputs += range(len(transcript.ids), len(transcript.ids) + len(targets))
                transcript.targets += targets
                transcript.replies += [reply] * len(targets)
                reply += 1
            transcript.ids += [_MARKER_OF_ROLE[message.role], *kept]
        return transcript

    def _recent(self, context: Sequence[Message]) -> list[int]:
        """The last whole messages that fit in the context, or the end of a last one that does not."""
        ids: list[int] = []
        for message in reversed(context):
            tokens = self.tokens(message.content)
            if ids and len(ids) + len(tokens) >= self.context_tokens:
                break
            ids = [_MARKER_OF_ROLE[message.role], *tokens[-self.context_tokens :], *ids]
        return ids
