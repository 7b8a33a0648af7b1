"""Rewrites Persona-Chat's lower-cased, tokenised text as people type, so that a model learns to follow a style."""

import random
import re
from collections.abc import Callable
from functools import cache

from memiml_core.backbones.loading import Tokenizer

Style = Callable[[str], str]

_CONTRACTIONS = {
    "i am": "i'm", "do not": "don't", "does not": "doesn't", "did not": "didn't", "can not": "can't",
    "cannot": "can't", "that is": "that's", "it is": "it's", "you are": "you're", "i will": "i'll",
    "what is": "what's", "where is": "where's", "who is": "who's", "i would": "i'd",
}  # fmt: skip
_CONTRACTIBLE = re.compile(rf"\b({'|'.join(_CONTRACTIONS)})\b(?= \w)")


class Styles:
    def __init__(self, tokenizer: Tokenizer) -> None:
        @cache
        def spelling(word: str) -> str:
            """A name is a word that the tokenizer has met capitalised far more often than not."""
            capital = word.capitalize()
            return capital if len(tokenizer.encode(f" {capital}")) < len(tokenizer.encode(f" {word}")) else word

        self._spelling = spelling

    def draw(self, rng: random.Random) -> Style:
        """One speaker's way of writing."""
        base = rng.choices([_tokenised, self.edited, _casual], [40, 45, 15])[0]
        if base is not _tokenised and rng.random() < 0.5:
            return lambda text: base(contracted(text))
        return base

    def edited(self, text: str) -> str:
        """As in "Hi, I'm from Texas." """
        text = re.sub(r"\b[a-z]{4,}\b(?!')", lambda match: self._spelling(match[0]), _joined(text))
        text = re.sub(r"\bi\b|(?:^|(?<=[.!?] ))[a-z]", lambda match: match[0].upper(), text)
        if not text[-1].isalnum():
            return text
        asks = re.search(r"(^|[.,!?] )(what|how|where|who|why|do you|are you|have you)\b[^.,!?]*$", text, re.I)
        return text + ("?" if asks else ".")


def contracted(text: str) -> str:
    return _CONTRACTIBLE.sub(lambda match: _CONTRACTIONS[match[0]], text)


def _tokenised(text: str) -> str:
    """As in "hi , i'm from texas ." """
    return re.sub(r"(?<=[a-z])([.,!?])(?= |$)", r" \1", text)


def _casual(text: str) -> str:
    """As in "hi, i'm from texas" """
    return _joined(text).rstrip(".") or text


def _joined(text: str) -> str:
    # The data set contracts every "i have", which nobody does before a noun.
    text = re.sub(r"\bi've(?! (been|got|had|never|always|heard|seen|done|\w+ed)\b)", "i have", text)
    return re.sub(r" +([.,!?;:])", r"\1", text)
