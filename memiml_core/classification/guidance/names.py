"""What a label's name says, as words for the encoder."""

import re

from memiml_core.classification.texts.emoji_names import with_emoji_named

UNEXPLAINED = "other"
"""Stands for a label that has no example, no description and a name that means nothing."""

_JOINS = re.compile(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])(?=\d)|(?<=\d)(?=[^\W\d_])")
_WORD = re.compile(r"[^\W\d_]{2,}|[\u0900-\u0dff\u3040-\u9fff\uac00-\ud7af]")
"""Two letters, or one in a script where a single character can be a word or a syllable."""
_PLACEHOLDERS = re.compile(
    r"label|lbl|class|cls|category|cluster|group|topic|tag|type|queue|intent|bucket|code|id|option|level"
)


def name_in_words(label: str) -> str:
    """ "cardArrival" and "card_arrival" give "card arrival". "q", "1" and "LABEL_0" mean nothing, and give ""."""
    spaced = " ".join(_JOINS.sub(" ", with_emoji_named(label)).lower().split())
    words = _WORD.findall(spaced)
    is_numbered = len(spaced) > len("".join(words))
    # "class" alone may be a real label, but "class 2" and "group b" only number theirs.
    if not words or (len(words) == 1 and is_numbered and _PLACEHOLDERS.fullmatch(words[0])):
        return ""
    return spaced


def described(label: str, description: str) -> str:
    """The text of a declared label."""
    return ": ".join(filter(None, (name_in_words(label), description.strip()))) or UNEXPLAINED
