"""Exchanges whose partner's details are known, as the tagger trains on them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.model.tagger import EncodedExchange
from memiml_core.dialogue.prompt.exchanges import Exchange, exchanges_of
from memiml_core.dialogue.prompt.privacy import KINDS, Detail
from memiml_core.types.examples import Dialogue, Fact
from memiml_training.datasets.dialogues.speakers import Speaker

_PRIVATE_WEIGHT = 3.0
_GREETED = re.compile(r"(?i:\b(?:hi|hey|hello|sorry|thanks|dear|name is|i'm|i am))\W+[A-Z]|, [A-Z]\w+[.!]")
"""In data that marks no details, a line like this may well hold a name, and so cannot show what is not one."""


class Marked(NamedTuple):
    exchange: Exchange
    details: tuple[Sequence[Detail], ...] | None
    """In the cue and in the line. None where they are not known."""
    topics: frozenset[str] = frozenset()


def marked_in(speaker: Speaker, examples: Iterable[Dialogue | Fact]) -> list[Marked]:
    marked = []
    for example in examples:
        for exchange in exchanges_of(example):
            details: tuple[Sequence[Detail], ...] | None = None
            if speaker.details is None:
                details = None if any(map(_GREETED.search, exchange)) else ((), ())
            elif all(not text or text in speaker.details for text in exchange):
                details = tuple(speaker.details.get(text, ()) for text in exchange)
            marked.append(Marked(exchange, details, speaker.topics.get(example.digest, frozenset())))
    return marked


def kinds_of(marked: Marked, encoded: EncodedExchange) -> list[int]:
    """Each word's class for the tagger, or -100, which the loss passes over."""
    if marked.details is None:
        return [-100] * len(encoded.words)
    return [
        next((1 + d.kind for d in marked.details[word.side] if d.start < word.end and word.start < d.end), 0)
        for word in encoded.words
    ]


def tagging_loss(logits: Tensor, kinds: Tensor) -> Tensor:
    """Summed over the words. A missed detail counts for more than a word too many."""
    return cross_entropy(logits, kinds, logits.new_tensor([1.0] + [_PRIVATE_WEIGHT] * len(KINDS)), reduction="sum")
