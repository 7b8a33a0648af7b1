"""Tokens that a reply may not use: ones that break its form, the user's way of writing, or repeat it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.prompt.lines import asks, cue_of
from memiml_core.dialogue.prompt.transcript import PromptBuilder
from memiml_core.types.examples import Message

_HABITUAL = 0.8
_RECENT_REPLIES = 12
_LONGEST_PUSH = 12


class StyleStats(NamedTuple):
    """The share of chances at which a user writes each way. With no chances, standard English is assumed."""

    capital_start: float = 1.0
    capital_i: float = 1.0
    joined_punctuation: float = 1.0
    length: float = 0.0
    """Not a share: the mean count of words and marks in a line."""

    @classmethod
    def of(cls, lines: Sequence[str]) -> "StyleStats":
        text = "\n".join(lines)

        def share(standard: str, other: str, default: float) -> float:
            one, two = (
                len(re.findall(standard, text, re.MULTILINE)),
                len(re.findall(other, text, re.MULTILINE)),
            )
            return one / (one + two) if one + two else default

        length = len(re.findall(r"\w+|[^\w\s]", text)) / max(1, len(lines))
        start = share(r"^(?!I\b)[A-Z]", r"^[a-z]", 1.0)
        return cls(start, share(r"\bI\b", r"\bi\b", start), share(r"\w[.,!?]", r"\w [.,!?]", 1.0), length)


class TokenClasses:
    """Masks over the vocabulary, made once for a model."""

    def __init__(self, prompt_builder: PromptBuilder, size: int, device: torch.device) -> None:
        texts = prompt_builder.tokenizer.vocabulary(size)

        def matching(pattern: str) -> Tensor:
            search = re.compile(pattern).search
            return torch.tensor([bool(search(text)) for text in texts], device=device)

        self.prompt_builder, self.texts = prompt_builder, texts
        # Special tokens decode to nothing.
        self.never = matching(r"\A\Z|[\x00-\x1f]|  ")
        self.never[prompt_builder.end_of_turn] = False
        self.blank, self.space = matching(r"\A\s*\Z"), matching(r"\A \Z")
        self.spaced_punctuation, self.punctuation = matching(r"\A [.,!?]"), matching(r"\A[.,!?]")
        # SentencePiece writes some words, "i" among them, as a space and then a token without one.
        self.splits_spaces = texts[prompt_builder.tokens("i")[0]] == " "
        self.lower, self.upper = matching(r"\A ?[a-z]"), matching(r"\A ?(?!I\Z)[A-Z]")
        self.word_start = matching(r"\A ")
        self.lower_i, self.upper_i = matching(r"\A i\Z"), matching(r"\A I\Z")


class LogitRules:
    """The rules for one reply."""

    def __init__(
        self, classes: TokenClasses, habits: StyleStats, context: Sequence[Message], brevity_penalty: float
    ) -> None:
        self._classes, self._brevity_penalty = classes, brevity_penalty
        self._usual_length = min(habits.length, _LONGEST_PUSH)
        self._anywhere = classes.never.clone()
        if habits.joined_punctuation >= _HABITUAL:
            self._anywhere |= classes.spaced_punctuation
        if habits.capital_i >= _HABITUAL:
            self._anywhere |= classes.lower_i
        elif habits.capital_i <= 1 - _HABITUAL:
            self._anywhere |= classes.upper_i
        wrong_case = torch.zeros_like(classes.never)
        if habits.capital_start >= _HABITUAL:
            wrong_case = classes.lower & ~classes.lower_i
        elif habits.capital_start <= 1 - _HABITUAL:
            wrong_case = classes.upper
        self._at_start = self._anywhere | wrong_case | classes.blank
        self._after_space = self._anywhere | classes.blank
        if habits.joined_punctuation >= _HABITUAL:
            self._after_space |= classes.punctuation
        self._after_sentence = self._anywhere | wrong_case & classes.word_start
        # A question asked twice may rightly get one answer twice. Anything else should move the talk on.
        earlier = [] if asks(cue_of(context)) else [m for m in context if m.role == "assistant"]
        prompt_builder = classes.prompt_builder
        self._said = [
            [*prompt_builder.tokens(m.content[:1000]), prompt_builder.end_of_turn] for m in earlier[-_RECENT_REPLIES:]
        ]

    def apply(self, logits: Tensor, reply: Sequence[int]) -> Tensor:
        """Log-probabilities of the token after `reply`, with the forbidden ones at minus infinity."""
        classes = self._classes
        if not reply:
            banned = self._at_start & ~classes.space if classes.splits_spaces else self._at_start
        elif classes.texts[reply[-1]] == " ":
            banned = self._at_start if len(reply) == 1 else self._after_space
        elif classes.texts[reply[-1]] in (".", "!", "?", " .", " !", " ?"):
            banned = self._after_sentence
        else:
            banned = self._anywhere
        repeats = _continuations(reply, reply, 2)
        for said in self._said:
            repeats += said[1:2] if said[:1] == list(reply) else _continuations(reply, said[:-1], 3)
        logits = logits.masked_fill(banned, -torch.inf)
        logits[repeats] = -torch.inf
        # The likeliest reply is shorter than a typical one. A question, though, hands the turn over.
        if 0 < len(reply) < self._usual_length and "?" not in classes.texts[reply[-1]]:
            logits[classes.prompt_builder.end_of_turn] -= self._brevity_penalty
        return logits.log_softmax(0)


def _continuations(reply: Sequence[int], earlier: Sequence[int], length: int) -> list[int]:
    """The tokens that followed the reply's last `length` tokens wherever those occur in `earlier`."""
    tail = list(reply[-length:])
    return [earlier[i] for i in range(length, len(earlier)) if list(earlier[i - length : i]) == tail]
