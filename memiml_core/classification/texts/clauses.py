"""Cuts a text into clauses, since one text can raise several topics or judge several aspects."""

import re
from collections.abc import Callable

_CONTRASTS = "but|although|though|however|while|yet|except|despite|whereas|aber|obwohl|mais|pero|aunque|ma|però|mas"
_CONTRAST = re.compile(rf"(?:{_CONTRASTS})\s", re.IGNORECASE)
_BOUNDARY = re.compile(
    rf"(?<=[.!?;,:)،])\s+|(?<=[。！？；，、])|\n|\s-+\s|--|—|\s(?=\(|(?:{_CONTRASTS}|and|plus|und|et)\s)", re.IGNORECASE
)
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{3}")
"""Thai, Japanese and Chinese, which put no spaces between words."""
_SET_OFF = re.compile(r"\w\w[.!?;,،。！？；，]+$")
"""A colon is not among these, since "Service: slow" is one opinion."""
_MOST_OPINIONS = 24
MOST_CHARACTERS = 6000


def clauses_of(text: str, most: int) -> list[str]:
    """For topics. A lone word joins its neighbour, unless it is set against it."""
    clauses = _split(text, _stands_alone)
    if len(clauses) > 1 and not _stands_alone(clauses[-1]):
        clauses[-2:] = [" ".join(clauses[-2:])]
    return _in_runs(clauses, most)


def opinions_in(text: str) -> list[str]:
    """For aspects. A lone word that punctuation sets off is a clause too, as in "Pricey, and the staff were lovely"."""
    return _in_runs(_split(text, lambda clause: _stands_alone(clause) or bool(_SET_OFF.search(clause))), _MOST_OPINIONS)


def _split(text: str, is_whole: Callable[[str], bool]) -> list[str]:
    clauses = [""]
    for part in filter(None, map(str.strip, _BOUNDARY.split(text[:MOST_CHARACTERS]))):
        if is_whole(clauses[-1]) or (clauses[-1] and _CONTRAST.match(part)):
            clauses.append(part)
        else:
            clauses[-1] = f"{clauses[-1]} {part}".lstrip()
    return clauses


def _in_runs(clauses: list[str], most: int) -> list[str]:
    size = -(-len(clauses) // most)
    return [" ".join(clauses[start : start + size]) for start in range(0, len(clauses), size)]


def _stands_alone(clause: str) -> bool:
    return len(clause.split()) > 1 or bool(_UNSPACED.search(clause))
