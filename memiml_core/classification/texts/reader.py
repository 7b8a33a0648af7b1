"""The part of the classification learner that turns examples and queries into keys."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.guidance.names import described
from memiml_core.classification.language_check import LanguageCheck
from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.classification.texts.clauses import MOST_CHARACTERS, opinions_in
from memiml_core.classification.texts.emoji_names import with_emoji_named
from memiml_core.classification.texts.long_texts import Passages, passages_of, task_focused_key
from memiml_core.method.keys import Tokens
from memiml_core.runtime.learner import Features, Learner
from memiml_core.runtime.state import TaskState
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Declaration, Example, Judged
from memiml_core.types.predictions import LabelPrediction
from memiml_core.types.steps import Steps, collect, run

_CHARACTERS_AT_ONCE = 4000
_SPARE_TOKENS = 256
"""More than counting a text in parts can add to its tokens, by cutting words in two."""
_LETTER = re.compile(r"[^\W\d_]")


class Asked(NamedTuple):
    text: str
    key: Tensor
    truncated: bool = False
    has_aspect: bool = False


class TextReader(Learner[LabelPrediction]):
    def __init__(self, network: LabellerNetwork, fingerprint: str) -> None:
        super().__init__(network.config.name, fingerprint, network.keys)
        self.network, self.kinds = network, network.kinds
        self._language_check = LanguageCheck(self.keys.tokenizer, network.config.language)

    def check(self, examples: Sequence[Example]) -> list[int]:
        return run(self.check_in_steps(examples))

    def check_in_steps(self, examples: Sequence[Example], refusing: bool = True) -> Steps[list[int]]:
        """`check`, with a pause after each example. Unless `refusing`, it takes texts in any language."""
        super().check(examples)
        stray = []
        for row, example in enumerate(examples):
            if not isinstance(example, Declaration) and not self._reads(example.words):
                stray.append(row)
            yield None
        is_mostly_stray = refusing and 2 * len(stray) > len(examples)
        if is_mostly_stray and self._language_check.are_foreign([examples[row].words for row in stray]):
            raise InvalidInputError(
                f"examples: the model {self.name!r} cannot read {len(stray)} of these {len(examples)} texts, such "
                f"as examples[{stray[0]}]. For other languages, give the task the model 'multilingual'."
            )
        return stray

    def encode(self, example: Example) -> Steps[Features]:
        """A long example's key is the mean of its windows' keys."""
        if isinstance(example, Judged) and example.aspect:
            texts = [example.aspect, *opinions_in(example.text)]
            keys = self.keys.pool((yield from self._support_states(self._first_windows(texts))))
            return {"keys": self.network.aspect_key(keys[1:], keys[0])[None].half()}
        text = described(example.label, example.description) if isinstance(example, Declaration) else example.words
        states = yield from self._support_states((yield from self._passages(text)).windows)
        return {"keys": normalize(self.keys.pool(states).mean(0, keepdim=True)).half()}

    def _read(self, state: TaskState, texts: Sequence[str]) -> Steps[list[Asked]]:
        passages = []
        for text in texts:
            passages.append((yield from self._passages(text)))
        keys = yield from self._query_keys([tokens for found in passages for tokens in found.windows + found.pieces])
        sizes, asked = [len(found.windows) + len(found.pieces) for found in passages], []
        for text, found, rows in zip(texts, passages, keys.split(sizes), strict=True):
            asked.append(Asked(text, task_focused_key(state, found, rows), found.truncated))
            if found.pieces:
                yield None
        return asked

    def _read_for(self, aspect: str, texts: Sequence[str]) -> Steps[list[Asked]]:
        clauses = yield from collect(self._first_windows(opinions_in(text)) for text in texts)
        keys = yield from self._query_keys([*self._first_windows([aspect]), *chain.from_iterable(clauses)])
        return [
            Asked(text, self.network.aspect_key(rows, keys[0]), len(text) > MOST_CHARACTERS, has_aspect=True)
            for text, rows in zip(texts, keys[1:].split(list(map(len, clauses))), strict=True)
        ]

    def _name_keys(self, names: Sequence[str]) -> Steps[Tensor]:
        return self.keys.pool((yield from self._support_states(self._first_windows(names))))

    def _keys_of(self, features: Sequence[Features]) -> Tensor:
        return self._stack(features, "keys") if features else torch.zeros(0, self.keys.size, device=self.device)

    def _reads(self, text: str) -> bool:
        return self._language_check.reads(text if _LETTER.search(text) else self._spelled(text[:_CHARACTERS_AT_ONCE]))

    def _spelled(self, text: str) -> str:
        return with_emoji_named(text) if self.network.config.guided else text

    def _first_windows(self, texts: Sequence[str]) -> list[Tokens]:
        return [self.keys.windows(self._spelled(text))[0] for text in texts]

    def _passages(self, text: str) -> Steps[Passages]:
        """Tokenising is one step that cannot pause, so it is given little more of a long text than will be read."""
        most, count = self.network.config.max_tokens, 0
        parts: list[str] = []
        for start in range(0, len(text), _CHARACTERS_AT_ONCE):
            parts.append(self._spelled(text[start : start + _CHARACTERS_AT_ONCE]))
            if start + _CHARACTERS_AT_ONCE < len(text):
                count += len(self.keys.tokenizer.encode(parts[-1]))
                yield None
            if count > most + _SPARE_TOKENS:
                break
        passages = passages_of(self.keys, "".join(parts), most)
        yield None
        return passages
