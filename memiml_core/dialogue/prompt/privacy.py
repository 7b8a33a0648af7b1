"""Takes a partner's details out of a dialogue, before any of it is remembered for replies to other partners."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memiml_core.dialogue.prompt.exchanges import Exchange
from memiml_core.types.steps import Steps, collect

KINDS = ("name", "number", "address", "amount", "contact")
PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(KINDS)})\]")
LINK = re.compile(r"(?<!\S)[(<\"']?((?:https?://|www\.|[\w.-]+\.[a-z]{2,}/)\S*)")
WORD = re.compile(r"[$£€¥₹#+]?\w+(?:(?:[.,:/@+-]|['’](?!s\b))\w+)*")
"""The unit that is kept or taken out: "O'Neil", "$1,200.50", "FH-2088" and "kim@post.example" are one word each."""
LETTERS = re.compile(r"[^\W\d_]+")

_NUMBER, _CONTACT = KINDS.index("number"), KINDS.index("contact")
_LONG_NUMBER = re.compile(r"\d{4,}")
_EMAIL = re.compile(r"\w@\w")
_PUBLIC_PAGE = re.compile(r"(?:https?://)?[a-z.-]+\.[a-z]+(?:/(?![a-z]*[b-df-hj-np-tv-xz]{4})[a-z]{0,15}/?)?[.,;:!?)]*")
"""A site, or a page of it that one pronounceable word names. A personal link needs more, to tell partners apart."""


class Detail(NamedTuple):
    """A run of characters that belongs to a partner."""

    start: int
    end: int
    kind: int
    """An index into `KINDS`."""


def texts_of(exchanges: Iterable[Exchange]) -> list[str]:
    """Each exchange's cue, then its line. Lists of details follow this order."""
    return [text for exchange in exchanges for text in exchange]


def completed(exchanges: Sequence[Exchange], tagged: Sequence[Sequence[Detail]]) -> Steps[list[list[Detail]]]:
    """One dialogue's details: the words that the tagger found, and those that follow from them.

    A long number or an e-mail address that the partner typed first is theirs. A name or number that is private in one
    place is so throughout the dialogue, also inside a link. A public page is no detail, unless it names the partner.
    """
    texts = texts_of(exchanges)
    names = {_folded(t[d.start : d.end]) for t, found in zip(texts, tagged, strict=True) for d in found}
    tagged = [
        [d for d in found if not _is_public_page(text[d.start : d.end], names)]
        for text, found in zip(texts, tagged, strict=True)
    ]
    kinds: dict[str, int] = {}
    said: set[str] = set()
    for number, (text, details) in enumerate(zip(texts, tagged, strict=True)):
        for start, end, kind in details:
            if _identifies(word := _folded(text[start:end]), kind):
                kinds |= dict.fromkeys([word, *_LONG_NUMBER.findall(word)], kind)
        plain = LINK.sub(" ", text)
        typed = dict.fromkeys(_LONG_NUMBER.findall(plain), _NUMBER)
        typed |= {_folded(word): _CONTACT for word in WORD.findall(plain) if _EMAIL.search(word)}
        if number % 2:
            said |= typed.keys()
        else:
            kinds = {word: kind for word, kind in typed.items() if word not in said} | kinds
        yield None
    return (yield from collect(_spread(text, details, kinds) for text, details in zip(texts, tagged, strict=True)))


def redacted(text: str, details: Sequence[Detail]) -> str:
    """The text with a placeholder such as "[name]" for each detail."""
    pieces, done, last_kind = [], 0, None
    for start, end, kind in details:
        # The words of one name or address share a placeholder.
        if kind != last_kind or text[done:start].strip(" ,.-"):
            pieces += [text[done:start], f"[{KINDS[kind]}]"]
        done, last_kind = end, kind
    return "".join([*pieces, text[done:]])


def private_words(details: Iterable[str], lines: Sequence[str]) -> Steps[list[str]]:
    """The words of partners' names and addresses, less those that the voice's redacted `lines` use more often."""
    private = Counter(word for detail in details for word in LETTERS.findall(detail) if len(word) > 1)
    private += Counter({word.capitalize(): count for word, count in private.items() if not word.istitle()})
    used = Counter[str]()
    for start in range(0, len(lines), 200) if private else ():
        used.update(filter(private.__contains__, LETTERS.findall("\n".join(lines[start : start + 200]))))
        yield None
    return sorted(word for word, count in private.items() if count >= used[word])


def _is_public_page(word: str, names: set[str]) -> bool:
    return bool(LINK.match(word) and _PUBLIC_PAGE.fullmatch(word)) and names.isdisjoint(LETTERS.findall(word))


def _identifies(word: str, kind: int) -> bool:
    """Whether a word is telling by itself, unlike the "2" or the "Road" of an address."""
    return len(word) > 2 and (KINDS[kind] != "address" or not word.isalpha())


def _folded(word: str) -> str:
    return word.lstrip("$£€¥₹#+").casefold()


def _spread(text: str, tagged: Sequence[Detail], kinds: dict[str, int]) -> list[Detail]:
    found = {detail.start: detail for detail in tagged}
    if kinds:
        links = [link.span(1) for link in LINK.finditer(text)]
        for match in WORD.finditer(text):
            if not any(start <= match.start() < end for start, end in links):
                parts = [_folded(match[0]), *_LONG_NUMBER.findall(match[0])]
                if (kind := next((kinds[part] for part in parts if part in kinds), None)) is not None:
                    found.setdefault(match.start(), Detail(*match.span(), kind))
        for start, end in links:
            if any(number in kinds for number in _LONG_NUMBER.findall(text[start:end])):
                found[start] = Detail(start, end, _CONTACT)
    return sorted(found.values())
