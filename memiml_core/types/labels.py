"""How labels are spelled, and when two spellings are one label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

from memiml_core.types.errors import InvalidInputError

MAX_LABEL_LENGTH = 200

_JOINERS = "\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef"
"""Joiners and variation selectors. They are invisible, but shape emoji and scripts such as Persian."""
_JOINER = re.compile(f"[{_JOINERS}]")
_STRAY_JOINERS = re.compile(f"(?<![^\x00-\u036f\u1e00-\u1eff])[{_JOINERS}]+(?!\u20e3)")
"""Those after Latin script, where they shape nothing but a keycap."""
_FILLERS = "\u034f\u115f\u1160\u3164\uffa0"
_FLAG = "\U0001f3f4"
"""Invisible tags after it are all that tells England's flag from Scotland's."""


def clean_label(label: str) -> str:
    """The label in Unicode's composed form, without the characters that leave no mark on it."""
    if label.isascii() and label.isprintable():
        return label
    kept = "".join(c for c in label if not _is_invisible(c) or (c >= "\U000e0020" and _FLAG in label))
    cleaned = unicodedata.normalize("NFC", _STRAY_JOINERS.sub("", unicodedata.normalize("NFC", kept)))
    return cleaned if cleaned.strip() and len(cleaned) <= MAX_LABEL_LENGTH else label


def fold_label(label: str) -> str:
    """What is left of a label without its case, surrounding spaces and typographic variants."""
    label = clean_label(label)
    if not label.isascii():
        label = "".join(c if _is_raised_or_lowered(c) else unicodedata.normalize("NFKC", c) for c in label)
        label = unicodedata.normalize("NFD", _JOINER.sub("", label))
    return label.strip().casefold()


def merged_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label, the commonest clean spelling among those that fold as it does."""
    cleaned = Counter[str]()
    for label, count in sorted(counts.items()):
        cleaned[clean_label(label)] += count
    commonest: dict[str, str] = {}
    for label, _ in cleaned.most_common():
        commonest.setdefault(fold_label(label), label)
    return {label: commonest[fold_label(label)] for label in counts}


class Spellings:
    """Holds each label of a task to one spelling."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}
        self._accepted: set[str] = set()

    def __len__(self) -> int:
        return len(self._first)

    def add(self, label: str, place: str) -> None:
        """Refuses a second spelling of a label. `place` says where this one stands, such as `examples[2]`."""
        if label in self._accepted:
            return
        first, first_place = self._first.setdefault(fold_label(label), (label, place))
        if first != label:
            raise InvalidInputError(
                f"{first_place} and {place} spell one label as {first!r} and {label!r}. Use one spelling."
            )
        self._accepted.add(label)


def _is_invisible(character: str) -> bool:
    if character.isspace() or _JOINER.match(character):
        return False
    return unicodedata.category(character) in ("Cc", "Cf") or character in _FILLERS


def _is_raised_or_lowered(character: str) -> bool:
    """NFKC would make 10² the same as 102."""
    return unicodedata.decomposition(character).startswith(("<super>", "<sub>"))
