"""Whether a text is in a language that an encoder reads. For other texts its keys look valid but mean nothing."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from statistics import median
from typing import Any

import numpy as np
import torch
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from torch import Tensor

from memiml_core.backbones.exported.compiled import as_bytes, as_tensor, compiled
from memiml_core.backbones.loading import Tokenizer

_SAMPLE_LENGTH = 600
_TABLES = ("nb_ptc", "nb_pc", "tk_nextmove", "tk_output", "tk_row")
_WORD = re.compile(r"[^\W\d_]{2,}")
_NOT_PROSE = re.compile(r"(?<!\S)\S*?[0-9/@#_]\S*")
# Slang and names often look like some rare language, so only widely written ones compete. A text in any
# other still looks more like one of these than like English.
_LANGUAGES = "en ar bn cs da de el es fa fi fr he hi hu id it ja ko nl pl pt ro ru sv sw ta th tl tr uk vi zh"
_ENGLISH = re.compile(
    r"the|and|you|your|that|this|with|have|has|what|how|why|where|when|can|not|are|it|for|of|my|but|they|to|is|was|"
    r"would|there|from|does|very|been|please"
)


def _is_plainly_english(words: Sequence[str]) -> bool:
    """A shortcut past the slow language identifier. A text in another language rarely has two of these words."""
    common = [word for word in map(str.lower, words) if _ENGLISH.fullmatch(word)]
    return len(set(common) - {"to", "is", "was"}) >= 2 and 5 * len(common) >= len(words) and "".join(words).isascii()


@cache
def _identifier(language: str) -> Any:
    """py3langid's model takes half a second to unpack, so the part that is used is kept on disk."""

    def unpack() -> dict[str, Tensor]:
        model = LanguageIdentifier.from_model_file(MODEL_FILE)
        model.set_languages(sorted({language, *_LANGUAGES.split()}))
        tables = {name: torch.from_numpy(np.array(getattr(model, name))) for name in _TABLES}
        return tables | {"languages": as_tensor(" ".join(model.nb_classes).encode())}

    parts = compiled(("languages", language), version("py3langid"), unpack)
    weights, priors, moves, outputs, rows = (parts[name].numpy() for name in _TABLES)
    languages = as_bytes(parts["languages"]).decode().split()
    return LanguageIdentifier(weights, priors, languages, moves.data, outputs.data, True, tk_row=rows.data)


class LanguageCheck:
    def __init__(self, tokenizer: Tokenizer, language: str | None) -> None:
        self._tokenizer, self._language = tokenizer, language
        self._unknown = tokenizer.pretrained.unk_token_id
        self._identifier = _identifier(language) if language else None

    def reads(self, text: str) -> bool:
        sample = text.strip()[:_SAMPLE_LENGTH]
        words = _WORD.findall(_NOT_PROSE.sub(" ", sample))
        if self._language == "en" and _is_plainly_english(words):
            return True
        token_ids = [self._tokenizer.encode(word) for word in words or [sample]]
        if 2 * sum(self._unknown in ids or not ids for ids in token_ids) > len(token_ids):
            return False
        if not words:
            return True
        # The identifier often errs on short texts, so the threshold is lower if most words are single tokens.
        split_fraction = sum(len(ids) > 1 for ids in token_ids) / len(words)
        return self._language_probability(sample) > (0.03 if split_fraction > 0.25 else 0.006)

    def are_foreign(self, texts: Sequence[str]) -> bool:
        """Whether texts that it cannot read are clearly in other languages, not just slang or jargon."""
        samples = [text[:_SAMPLE_LENGTH] for text in texts[:20]]
        # Joining the texts detects one foreign language best. Judging each alone detects a mix of languages.
        joined = self._language_probability(" ".join(samples))
        return min(joined, median(map(self._language_probability, samples)) / 2) < 0.001

    def _language_probability(self, text: str) -> float:
        """The probability that the text is in the encoder's language."""
        if not self._identifier:
            return 1.0
        return float(dict(self._identifier.rank(f" {_NOT_PROSE.sub(' ', text).lower()} "))[self._language])


def english_probability(text: str) -> float:
    """Needs no tokenizer. A text with no words counts as English."""
    prose = _NOT_PROSE.sub(" ", text.strip()[:_SAMPLE_LENGTH])
    if not (words := _WORD.findall(prose)) or _is_plainly_english(words):
        return 1.0
    return float(dict(_identifier("en").rank(f" {prose.lower()} "))["en"])
