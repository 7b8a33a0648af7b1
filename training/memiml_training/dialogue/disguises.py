"""Varies a marked exchange, so that the tagger must go by context to tell whose a name or a link is.

The partner's names and the voice's own are drawn from one pool. So are their phone numbers, their e-mail addresses and
the sites of their links.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence

from memiml_core.dialogue.prompt.exchanges import Exchange, sentences
from memiml_core.dialogue.prompt.privacy import KINDS, LETTERS, LINK, Detail
from memiml_training.dialogue.marks import Marked

Piece = tuple[str, int | None]
"""Some characters, and their kind if they are the partner's."""

_NAME, _CONTACT = KINDS.index("name"), KINDS.index("contact")
_PHONE = re.compile(r"(?<!\S)\+?\(?\d(?:[ ()-]{0,2}\d){8,13}(?![\w/-])")
_EMAIL = re.compile(r"\w[\w.+-]*@[\w.-]+\.[a-z]+")
_SITE = re.compile(r"[\w.-]+\.[a-z]{2,}(?=/)")
_PATH = re.compile(r"(?<=[a-z]/)[\w/-]*\w")
_SENTENCE = re.compile(r"((?:@\w+ )*)(.*\w)(\W*)")
_SPEAKS_TO_PARTNER = re.compile(r"\b(?:you|your|u|sorry|thanks?|please|oh|ok|yes|yeah|sure|course|good|great)\b", re.I)


class Disguises:
    def __init__(self, marked: Sequence[Marked]) -> None:
        pieces = [piece for each in marked for side in _pieces(each) for piece in side]
        own = " ".join(text for text, kind in pieces if kind is None)
        self._common = {word for word, count in Counter(LETTERS.findall(own)).items() if count > 3 and word.islower()}
        self._names = sorted({text.title() for text, kind in pieces if kind == _NAME and text.isalpha()}) or ["Sam"]
        self._sites = sorted({site for text, _ in pieces for site in _SITE.findall(text)})
        self._contacts = {
            pattern: sorted(
                {found for text, kind in pieces if kind in (None, _CONTACT) for found in pattern.findall(text)}
            )
            for pattern in (_PHONE, _EMAIL)
        }

    def of(self, rng: random.Random, marked: Marked) -> Marked:
        renamed: dict[str, str] = {}
        cue, line = ([self._replaced(rng, piece, renamed, marked) for piece in side] for side in _pieces(marked))
        if len(line) == 1 and cue and rng.random() < 0.15:
            line = _addressed(rng, line[0][0], self._name(rng))
        if rng.random() < 0.06:
            line = [("@user ", None), *line]
        if rng.random() < 0.1:
            cue, line = ([(text.lower(), kind) for text, kind in side] for side in (cue, line))
        texts, details = zip(*map(_joined, (cue, line)), strict=True)
        return Marked(Exchange(*texts), details)

    def _replaced(self, rng: random.Random, piece: Piece, renamed: dict[str, str], whole: Marked) -> Piece:
        """`renamed` keeps a name or a contact the same throughout an exchange."""
        text, kind = piece

        def rename(match: re.Match[str]) -> str:
            if (word := match[0].lower()) not in renamed:
                if kind is None and (word in self._common or not match[0].istitle() or len(word) < 3):
                    return match[0]
                renamed[word] = self._name(rng) if rng.random() < (0.4 if kind is None else 0.7) else match[0]
            return renamed[word].lower() if match[0].islower() else renamed[word].title()

        def swap(match: re.Match[str]) -> str:
            drawn = rng.choice(self._contacts[match.re] or [match[0]]) if rng.random() < 0.7 else match[0]
            return renamed.setdefault(match[0], drawn[:5] + _other_digits(rng, drawn[5:]))

        if kind in (None, _CONTACT):
            text = _EMAIL.sub(swap, _PHONE.sub(swap, text))
        if kind in (None, _NAME):
            parts = re.split(r"(\S*/\S*)", text)  # Links keep their words.
            text = "".join(part if "/" in part else LETTERS.sub(rename, part) for part in parts)
        elif kind != _CONTACT and rng.random() < 0.5:  # Or else a number that looks real would never be a partner's.
            text = _other_digits(rng, text)
        if kind is None and rng.random() < 0.4:
            text = LINK.sub(lambda link: _PATH.sub(lambda _: _page(rng, whole.exchange.cue), link[0], 1), text)
        return _SITE.sub(lambda site: rng.choice(self._sites) if rng.random() < 0.7 else site[0], text), kind

    def _name(self, rng: random.Random) -> str:
        """At times a new one, made of two."""
        name, other = rng.choice(self._names), rng.choice(self._names)
        return name[:3] + other[3 : rng.randint(3, 9)] if rng.random() < 0.15 else name


def _pieces(marked: Marked) -> list[list[Piece]]:
    """The cue and the line, each cut at its details."""
    sides = []
    for text, details in zip(marked.exchange, marked.details or ((), ()), strict=True):
        pieces, done = list[Piece](), 0
        for start, end, kind in details:
            pieces += [(text[done:start], None), (text[start:end], kind)]
            done = end
        sides.append([*pieces, (text[done:], None)] if text else [])
    return sides


def _joined(pieces: Sequence[Piece]) -> tuple[str, list[Detail]]:
    whole, details = "", []
    for text, kind in pieces:
        details += [] if kind is None else [Detail(len(whole), len(whole) + len(text), kind)]
        whole += text
    return whole, details


def _other_digits(rng: random.Random, text: str) -> str:
    return re.sub(r"\d", lambda _: str(rng.randrange(10)), text)


def _page(rng: random.Random, question: str) -> str:
    """The path of a help page on this subject."""
    words = [word for word in re.findall(r"\b[a-z]{4,}\b", question) if rng.random() < 0.6][:3] or ["faq"]
    folder = rng.choice(
        ["", "help/", "support/", "en/help/", "faq/", "guides/", "docs/", "pages/", "about/", "account/"]
    )
    return folder + rng.choice("--/").join(words)


def _addressed(rng: random.Random, text: str, name: str) -> list[Piece]:
    """A line with its partner's name set into its first sentence, if that has room for it."""
    first, *others = sentences(text)
    if not (parts := _SENTENCE.fullmatch(first)) or LINK.search(first) or first.count(" ") < 2:
        return [(text, None)]
    handles, words, ending = parts.groups()
    pause = rng.choice([", ", " "]) if _SPEAKS_TO_PARTNER.search(words) else ", "
    clause, comma, rest = words.partition(", ")
    if (chance := rng.random()) < 0.2:
        opening = words[0].lower() + words[1:] if words[1].islower() and chance < 0.15 else words
        before, after = handles, rng.choice([", ", ", ", ", ", " - "]) + opening
    elif chance < 0.6 and comma:
        before, after = handles + clause + pause, comma + rest
    else:
        before, after = handles + words + pause, ""
    name = name.lower() if text.islower() else name
    return [(before, None), (name, _NAME), (" ".join([after + ending, *others]), None)]
