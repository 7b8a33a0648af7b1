"""Merges the ways in which people and spreadsheets write one label or name, and points out likely typing errors."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from memiml_core.types.examples import MAX_LABELS
from memiml_core.types.labels import MAX_LABEL_LENGTH, clean_label, fold_label

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:[.,]0{1,2}|\.0{4,}|(?:[.,]0+)?[eE]\+00)?")
"""1.000 may be a thousand, so it is left alone. numpy saves 1 as 1.000000000000000000e+00."""
_STOPS = ".,;。"
_SHORTEST_TYPO, _RARER_BY = 4, 3


def spelling_key(name: str) -> str:
    """`fold_label`, which also overlooks a closing full stop, doubled spaces and the decimals of a whole number."""
    key = " ".join(fold_label(name).split())
    key = key.rstrip(f"{_STOPS} ") or key
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(key)) else key


def one_spelling_each(counts: Counter[str], known: Mapping[str, int]) -> dict[str, str]:
    """For each label, the task's spelling of it, or else the commonest that has no closing full stop."""
    are_numbers = all(_WHOLE_NUMBER.fullmatch(label) for label in counts)
    ranked = sorted(counts, key=lambda label: (label[-1] in _STOPS, -counts[label], not label.isascii()))
    chosen: dict[str, str] = {}
    for label in (*known, *(spelling_key(label) if are_numbers else clean_label(label) for label in ranked)):
        chosen.setdefault(spelling_key(label), label)
    in_task = {fold_label(label): label for label in known}  # A task may keep apart what a file would merge.
    return {label: in_task.get(fold_label(label)) or chosen[spelling_key(label)] for label in counts}


def lookalikes(counts: Counter[str], known: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Each new label that differs from another only in its punctuation, or from a far commoner one by one letter."""
    totals = counts + Counter(known)
    if len(totals) > MAX_LABELS:
        return
    by_letters: dict[str, str] = {}
    by_remainder: dict[str, list[str]] = defaultdict(list)
    for label, count in totals.most_common():
        letters = re.sub(r"[\s._!]|(?<=\w)-(?=\w)", "", fold_label(label))[:MAX_LABEL_LENGTH]
        twin = by_letters.setdefault(letters, label)
        # Two words that are one typing error apart are the same once each has lost at most one letter.
        remainders = {letters, *(letters[:n] + letters[n + 1 :] for n, c in enumerate(letters) if c.isalpha())}
        if twin == label and len(letters) >= _SHORTEST_TYPO:
            near = (by_remainder[rest][0] for rest in sorted(remainders) if rest in by_remainder)
            twin = next((other for other in near if totals[other] >= _RARER_BY * count), label)
        if twin != label and not (label in known and twin in known):
            yield label, twin
        for rest in remainders:
            by_remainder[rest].append(label)


def respelled(
    rows: Sequence[tuple[str, str | list[str]]], known: Mapping[str, int], notes: list[str]
) -> list[dict[str, Any]]:
    """For each place and its labels, an example's `label` or `labels`, with every label in one spelling.

    `notes` is told what was merged, and what looks like a mistake.
    """
    lists = [[labels] if isinstance(labels, str) else labels for _, labels in rows]
    names = one_spelling_each(Counter(label for labels in lists for label in labels), known)
    notes += [f"Merged the label {old!r} into {new!r}." for old, new in names.items() if old != new]
    lists = [list(dict.fromkeys(names[label] for label in labels)) for labels in lists]
    first = {label: row[0] for row, labels in zip(rows[::-1], lists[::-1], strict=True) for label in labels}
    for rare, common in lookalikes(Counter(label for labels in lists for label in labels), known):
        notes.append(
            f"The labels {common!r} and {rare!r} look alike, and are kept apart. If that is a typing error, correct "
            f"{first.get(rare) or first[common]}."
        )
    return [
        {"label": labels[0]} if isinstance(given, str) else {"labels": labels}
        for (_, given), labels in zip(rows, lists, strict=True)
    ]
