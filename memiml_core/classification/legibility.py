"""Whether an encoder can read a text. On one that it cannot, its keys are noise that looks like signal."""

import re
from functools import cache
from typing import Any

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from memiml_core.backbones import Tokenizer

_SAMPLE_LENGTH = 600
_WORD = re.compile(r"[^\W\d_]{2,}")
_NOT_PROSE = re.compile(r"\S*[\d/@#_]\S*")


@cache
def _identifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


class Legibility:
    def __init__(self, tokenizer: Tokenizer, language: str | None) -> None:
        self._tokenizer, self._language = tokenizer, language
        self._unknown = tokenizer.pretrained.unk_token_id
        if language:
            _identifier()

    def __call__(self, text: str) -> bool:
        sample = text.strip()[:_SAMPLE_LENGTH]
        ids = self._tokenizer.encode(sample)
        if 2 * ids.count(self._unknown) > len(ids) or not ids:
            return False
        if self._language is None:
            return True
        prose = _NOT_PROSE.sub(" ", sample)
        words = _WORD.findall(prose)
        # Language guessers often err on short texts, so they are asked only about unusual vocabulary.
        unusual = sum(len(ids := self._tokenizer.encode(word)) > 1 or self._unknown in ids for word in words)
        if unusual <= 0.25 * len(words):
            return True
        return bool(dict(_identifier().rank(prose.lower()))[self._language] > 0.02)
