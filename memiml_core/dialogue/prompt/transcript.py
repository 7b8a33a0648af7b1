"""Lays out remembered lines and a conversation as the language model's input.

Speakers are marked by learned embeddings with negative ids, which no text can tokenise to.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memiml_core.backbones.loading import Tokenizer
from memiml_core.dialogue.prompt.lines import squeeze
from memiml_core.method.memory import Memory, Neighbours, Slot
from memiml_core.types.examples import Message

MARKERS = START, MEMORY, PARTNER, VOICE = -1, -2, -3, -4
GRADES = (-5, -6, -7, -8, -9)
"""They mark a hint, from unrelated to the cue up to a sure answer."""
ANSWER_COSINE = 0.45
"""Stage one trains a question's key to be nearer than this to its answers, and further from other lines."""
_GRADE_EDGES = [ANSWER_COSINE + offset for offset in (-0.2, -0.08, 0.02, 0.14)]
_MARKER_OF_ROLE = {"user": PARTNER, "assistant": VOICE}
_MESSAGE_TOKENS = 256
_QUOTE_TOKENS = 64


class RetrievedLine(NamedTuple):
    slot: Slot
    cosine: float
    """Between its key and the cue's."""


def hints_of(memory: Memory, reading: Neighbours) -> list[list[RetrievedLine]]:
    """The slots that each query read."""
    cosines = (1 - reading.squared_distances / 2).tolist()
    return [
        [RetrievedLine(memory.slots[row], cosine) for row, cosine in zip(rows, own, strict=True)]
        for rows, own in zip(reading.rows.tolist(), cosines, strict=True)
    ]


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


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, context_tokens: int) -> None:
        self.tokenizer, self.context_tokens = tokenizer, context_tokens
        # Messages are put on one line, so a line break can only be the end of a turn.
        line_break = tokenizer.encode("\n")[-1:]
        has_line_break = tokenizer.decode(line_break) == "\n"
        self.end_of_turn: int = line_break[0] if has_line_break else tokenizer.pretrained.eos_token_id

    def tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(" " + squeeze(text))

    def prompt(self, quotes: Sequence[Slot], context: Sequence[Message], hints: Sequence[RetrievedLine]) -> list[int]:
        """The input from which the voice's next reply continues."""
        return [*self.transcript(quotes, context, ()).ids, *self._hinted(hints), VOICE]

    def transcript(
        self,
        quotes: Sequence[Slot],
        context: Sequence[Message],
        scored: Sequence[Message],
        hints: Sequence[Sequence[RetrievedLine]] = (),
    ) -> Transcript:
        """The quotes, the recent context, then messages whose `assistant` turns are to be predicted.

        `hints` has a list for each of those turns. Lines come nearest first and are written nearest last, where
        the model attends most.
        """
        quoted = [token for slot in reversed(quotes) for token in self._quoted(slot, MEMORY)]
        transcript = Transcript([START, *quoted, START, *self._recent(context)])
        reply = 0
        for message in scored:
            tokens = self.tokens(message.content)
            kept = tokens[:_MESSAGE_TOKENS]
            if message.role == "assistant":
                transcript.ids += self._hinted(hints[reply] if hints else ())
                targets = [*tokens, self.end_of_turn][: len(kept) + 1]
                transcript.outputs += range(len(transcript.ids), len(transcript.ids) + len(targets))
                transcript.targets += targets
                transcript.replies += [reply] * len(targets)
                reply += 1
            transcript.ids += [_MARKER_OF_ROLE[message.role], *kept]
        return transcript

    def _hinted(self, hints: Sequence[RetrievedLine]) -> list[int]:
        graded = [(hint.slot, GRADES[bisect_left(_GRADE_EDGES, hint.cosine)]) for hint in reversed(hints)]
        return [token for slot, grade in graded for token in self._quoted(slot, grade)]

    def _quoted(self, slot: Slot, marker: int) -> list[int]:
        question = [PARTNER, *self.tokens(slot.question)[-_QUOTE_TOKENS:]] if slot.question else []
        return [*question, marker, *self.tokens(slot.text)[:_QUOTE_TOKENS]]

    def _recent(self, context: Sequence[Message]) -> list[int]:
        """The last whole messages that fit in the context, or the end of a last one that does not."""
        ids: list[int] = []
        for message in reversed(context):
            tokens = self.tokens(message.content)
            if ids and len(ids) + len(tokens) >= self.context_tokens:
                break
            ids = [_MARKER_OF_ROLE[message.role], *tokens[-self.context_tokens :], *ids]
        return ids
