"""Finds the words of an exchange that belong to the partner, from the key network's states."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from memiml_core.dialogue.prompt.exchanges import Exchange
from memiml_core.dialogue.prompt.privacy import KINDS, LINK, WORD, Detail
from memiml_core.method.keys import KeyNetwork, Tokens

_SHAPES = 6
THRESHOLD = 0.2
"""A leak costs more than a word too many taken out, so a word need not be likely to be private."""


class Word(NamedTuple):
    side: int
    """0 in the cue, 1 in the line."""
    start: int
    end: int
    tokens: range
    shape: tuple[bool, ...]
    """The encoder is uncased, and capitals say much about names."""


class EncodedExchange(NamedTuple):
    """An exchange as one input of the key network."""

    ids: Tokens
    line_start: int
    words: list[Word]

    @classmethod
    def of(cls, keys: KeyNetwork, exchange: Exchange) -> "EncodedExchange":
        *ids, separator = keys.cut([], 1, keys.config.line_prefix)[0]
        words, line_start = [], 0
        for side, text in enumerate(exchange):
            line_start = len(ids)
            if text:
                tokens, ends = keys.tokenizer.encode_with_ends(text)
                room = keys.config.window // 2
                words += _words(side, text, ends[:room], len(ids))
                ids += [*tokens[:room], separator]
        return cls(ids, line_start, words)


class DetailTagger(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.shape = nn.Linear(_SHAPES, width)
        self.layers = nn.Sequential(nn.Linear(2 * width, 128), nn.GELU(), nn.Linear(128, 1 + len(KINDS)))

    def forward(self, exchanges: Sequence[EncodedExchange], states: Sequence[Tensor]) -> Tensor:
        """Logits for each of their words: that it is the voice's to repeat, then each of `KINDS`."""
        bounds, offset = [], 0
        for exchange in exchanges:
            bounds += [(offset + word.tokens.start, offset + word.tokens.stop) for word in exchange.words]
            offset += len(exchange.ids)
        tokens = torch.cat(list(states))
        first, stop = torch.tensor(bounds, dtype=torch.long, device=tokens.device).view(-1, 2).T
        shapes = tokens.new_tensor([word.shape for e in exchanges for word in e.words]).view(-1, _SHAPES)
        sums = pad(tokens.cumsum(0), (0, 0, 1, 0))
        means = (sums[stop] - sums[first]) / (stop - first)[:, None]
        logits: Tensor = self.layers(torch.cat([tokens[first] + self.shape(shapes), means], dim=1))
        return logits

    def details(self, exchanges: Sequence[EncodedExchange], states: Sequence[Tensor]) -> list[list[Detail]]:
        """The details in each exchange's cue, then in its line."""
        probabilities = self(exchanges, states).softmax(1)
        verdicts = zip((1 - probabilities[:, 0]).tolist(), probabilities[:, 1:].argmax(1).tolist(), strict=True)
        found: list[list[Detail]] = []
        for exchange in exchanges:
            sides: list[list[Detail]] = [[], []]
            for word, (chance, kind) in zip(exchange.words, verdicts, strict=False):
                if chance > THRESHOLD:
                    sides[word.side].append(Detail(word.start, word.end, kind))
            found += sides
        return found


def _words(side: int, text: str, token_ends: Sequence[int], offset: int) -> list[Word]:
    """The text's words, each with the tokens that cover it. A link is one word."""
    links = [link.span(1) for link in LINK.finditer(text)]
    spans = [match.span() for match in WORD.finditer(LINK.sub(lambda link: " " * len(link[0]), text))]
    words, token = [], 0
    for start, end in sorted(spans + links):
        while token < len(token_ends) and token_ends[token] <= start:
            token += 1
        first = token
        while token < len(token_ends) - 1 and token_ends[token] < end:
            token += 1
        if first < len(token_ends):
            word, opens = text[start:end], text[max(0, start - 2) : start].strip() in ("", ".", "!", "?")
            shape = (bool(side), word.istitle(), word.isupper(), word.isalpha(), opens, text.islower())
            words.append(Word(side, start, end, range(offset + first, offset + token + 1), shape))
    return words
