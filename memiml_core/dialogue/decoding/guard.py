"""What a reply may not contain, however it is sampled: a number or link with no source, or another partner's name."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from memiml_core.dialogue.prompt.privacy import KINDS, LETTERS, LINK
from memiml_core.types.steps import Steps, collect

_NUMBER = re.compile(r"[$£€¥₹]?\d+(?:[.,:]\d+)*")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w.-]*")
_PLACEHOLDER_START = re.compile(rf"\[(?:{'|'.join(KINDS)})", re.IGNORECASE)
_CLOSING = ".,;:!?)>\"'”’…"


def literals_in(text: str) -> list[tuple[str, int]]:
    """The text's links, e-mail addresses and numbers, each with the place where it ends."""
    found = []
    for pattern in (LINK, _EMAIL, _NUMBER):
        found += [(match[pattern.groups].rstrip(_CLOSING), match.end()) for match in pattern.finditer(text)]
        text = pattern.sub(lambda match: " " * len(match[0]), text)
    return found


def sources_in(texts: Iterable[str]) -> list[str]:
    """The literals that some texts let a reply use, sorted. An amount may also be given without its currency."""
    literals = {literal for text in texts for literal, _ in literals_in(text)}
    return sorted(literals | {literal.lstrip("$£€¥₹") for literal in literals})


def standing_in(lines: Sequence[str]) -> Steps[list[str]]:
    """`sources_in` a whole memory's lines, in steps."""
    may_have_one = re.compile(r"[\d@/]|www\.").search  # Far quicker than looking for each kind of literal.
    runs = (filter(may_have_one, lines[start : start + 200]) for start in range(0, len(lines), 200))
    parts = yield from collect(map(sources_in, runs))
    return sorted(set().union(*parts))


class Guard:
    def __init__(self, standing: Sequence[str], private: Sequence[str], conversation: Sequence[str]) -> None:
        """`standing` are the literals of the voice's own lines, and `private` its partners' words, both sorted."""
        self._sources, self._private = (standing, sources_in(conversation)), private
        self._said = {word.casefold() for text in conversation for word in LETTERS.findall(text)}

    def allows(self, text: str, is_whole: bool) -> bool:
        """Unless the text `is_whole`, its last word may yet go on, and need only start well."""
        for literal, end in literals_in(text):
            is_open = not is_whole and not text[end:].strip(".,:")
            if not any(_holds(source, literal, is_open) for source in self._sources):
                return False
        for word in LETTERS.finditer(text):
            if (is_whole or word.end() < len(text)) and self._is_private(word[0]):
                return False
        return not _PLACEHOLDER_START.search(text)

    def ends_privately(self, text: str) -> bool:
        return any(map(self._is_private, LETTERS.findall(text)[-1:]))

    def _is_private(self, word: str) -> bool:
        spellings = (word, word.capitalize()) if word.isupper() else (word,)
        return word.casefold() not in self._said and any(_holds(self._private, s, False) for s in spellings)


def _holds(ordered: Sequence[str], text: str, as_start: bool) -> bool:
    index = bisect_left(ordered, text)
    return index < len(ordered) and (ordered[index].startswith(text) if as_start else ordered[index] == text)
