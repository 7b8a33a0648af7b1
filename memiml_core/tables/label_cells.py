"""Reads a column of labels, whose cells may be lists, vectors, or several labels joined by a mark."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from memiml_core.tables.columns import as_text, folded, plain
from memiml_core.tables.remarks import Remark, UnclearError
from memiml_core.tables.spellings import spelling_key
from memiml_core.types.errors import InvalidInputError

Labels = str | list[str]

_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!)")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.?)*+)'?|"((?:[^"\\]|\\.?)*+)"?""")
_PLURAL_HEADINGS = ("labels", "tags", "categories", "topics", "cats")
_ON, _OFF = ("1", "true"), ("0", "false")
_LONGEST_LIST = 20_000


class LabelRules(NamedTuple):
    separator: str | None = None
    multi_label: bool | None = None
    """By default the cells decide."""
    skip_unlabelled: bool = False
    names: Sequence[str] = ()
    """For labels that are given as numbers from 0, or as places in a vector."""
    is_named_column: bool = False


def read_labels(
    cells: Sequence[tuple[str, Any]], heading: str, rules: LabelRules, known: Collection[str], notes: list[str]
) -> list[Labels | None]:
    """For each place and its cell: one label, a list if the column is multi-label, or None to leave the row out."""
    places = [place for place, _ in cells]
    values = [_unpacked(place, cell, known) for place, cell in cells]
    is_plural = folded(heading) in _PLURAL_HEADINGS
    if _are_vectors(values):
        is_plural = True
        values = [value and [str(n) for n, item in enumerate(value) if _is_on(item)] for value in values]
        if not rules.names:
            cause = "The labels are places in a vector, counted from 0."
            notes.append(Remark(cause, "label_names", "Name them with {flag}."))
    else:
        _check_no_vectors(places, values)
    separator = rules.separator
    if not separator and rules.multi_label is not False:
        expects_several = bool(rules.multi_label) or (is_plural and not rules.is_named_column)
        if separator := _separator(places, values, known, expects_several):
            advice = "To keep each cell as one label, give --single-label."
            notes.append(Remark(f"Split the labels at {separator!r}.", "multi_label", advice))
    if separator:
        values = [_split(value, separator) if isinstance(value, str) and value else value for value in values]
    if rules.names:
        values = [_named(place, value, rules.names) for place, value in zip(places, values, strict=True)]
    lists = [(place, value) for place, value in zip(places, values, strict=True) if isinstance(value, list)]
    several = next((place for place, value in lists if len(set(value)) > 1), None)
    if several and rules.multi_label is False:
        raise UnclearError(f"{several}: it has several labels, where each text must have one.", "multi_label")
    may_have_none = is_plural and rules.multi_label is None and any(not value for _, value in lists)
    is_multi = bool(rules.multi_label or rules.separator or several or (may_have_none and not rules.skip_unlabelled))
    if lists and not is_multi:
        notes.append(Remark("Each text has one label.", "multi_label", "If a text may have several, give {flag}."))
    return [_final(place, value, is_multi, rules) for place, value in zip(places, values, strict=True)]


def _final(place: str, value: Labels, is_multi: bool, rules: LabelRules) -> Labels | None:
    if is_multi and isinstance(value, list):
        return value
    if value:
        label = value if isinstance(value, str) else value[0]
        return [label] if is_multi else label
    if rules.skip_unlabelled:
        return None
    if rules.separator:
        return []
    raise UnclearError(
        f"{place}: it has no label.", "skip_unlabelled", "Fill it in, or leave such rows out with {flag}."
    )


def _unpacked(place: str, cell: Any, known: Collection[str]) -> Labels:
    cell = plain(cell)
    if isinstance(cell, str) and cell.strip() not in known:
        cell = _parsed(cell.strip())
    if isinstance(cell, dict) and list(cell) == ["choices"]:  # Label Studio's form.
        cell = cell["choices"]
    elif isinstance(cell, dict) and cell and _is_vector([as_text(value) for value in cell.values()]):
        cell = [name for name, value in cell.items() if _is_on(as_text(value))]
    is_list = isinstance(cell, list | tuple | set | frozenset)
    items = (sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell) if is_list else [cell]
    if any(isinstance(item, dict | list) or _SPREADSHEET_ERROR.fullmatch(as_text(item)) for item in items):
        raise InvalidInputError(f"{place}: {as_text(cell)[:40]!r} is no label of a whole text.")
    return [label for label in map(as_text, items) if label] if is_list else as_text(cell)


def _parsed(text: str) -> Any:
    """The list that JSON, Python or numpy printed as this text, or else the text."""
    if text[:1] + text[-1:] not in ("[]", "{}", "()") or len(text) > _LONGEST_LIST:
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    inside = text[1:-1].strip()
    if re.match(r"""(np\.str_\(|u)?['"]""", inside):
        items = [re.sub(r"""\\(['"\\])""", r"\1", single or double) for single, double in _QUOTED.findall(inside)]
        if ":" not in _QUOTED.sub("", inside):
            return items
        return {"choices": items[1:]} if items[:1] == ["choices"] else _parsed_dictionary(text)
    if text[0] != "[" or "]" in inside:
        return text
    parts = re.split(r"[,\s]+", inside) if re.fullmatch(r"([\d.,\s]|True|False)+", inside) else inside.split(",")
    return [part.removesuffix(".") for part in parts]


def _parsed_dictionary(text: str) -> Any:
    try:
        return json.loads(text.replace("'", '"').replace("True", "true").replace("False", "false"))
    except (ValueError, RecursionError):
        return [{}]  # Refused by the caller, as any nested value is.


def _is_on(item: str) -> bool:
    return spelling_key(item) in _ON


def _is_vector(items: Sequence[str]) -> bool:
    return all(spelling_key(item) in (*_ON, *_OFF) for item in set(items))


def _are_vectors(values: Sequence[Labels]) -> bool:
    filled = [value for value in values if value != ""]
    if not all(isinstance(value, list) and len(value) == len(filled[0]) > 1 for value in filled):
        return False
    return bool(filled) and _is_vector([item for value in filled for item in value])


def _check_no_vectors(places: Sequence[str], values: Sequence[Labels]) -> None:
    """Three or more 0s and 1s are no list of labels. If one row has such a vector, every row must."""
    vectors = (v for v in values if isinstance(v, list) and len(v) > 2 and _is_vector(v))
    if length := len(next(vectors, "")):
        for place, value in zip(places, values, strict=True):
            if value != "" and not (isinstance(value, list) and len(value) == length and _is_vector(value)):
                raise InvalidInputError(f"{place}: its labels are not {length} 0s and 1s, as other rows' are.")


def _split(cell: str, separator: str) -> list[str]:
    return [part.strip() for part in cell.split(separator) if part.strip()]


def _separator(places: Sequence[str], values: Sequence[Labels], known: Collection[str], expected: bool) -> str | None:
    """The mark that joins several labels. A cell proves one if each of its parts is also a label by itself."""
    first = {value: place for place, value in reversed([*zip(places, values, strict=True)]) if isinstance(value, str)}
    alone = {spelling_key(label) for label in (*first, *known)}
    doubts = []
    for mark in "#;|,":
        joined = {cell: parts for cell in first if cell not in known and len(parts := _split(cell, mark)) > 1}
        if all(re.fullmatch(r"\d+,(0+|5)", cell) for cell in joined):  # Ratings, written with a decimal comma.
            continue
        is_reordered = len({frozenset(parts) for parts in joined.values()}) < len({*map(tuple, joined.values())})
        if is_reordered or any(alone.issuperset(map(spelling_key, parts)) for parts in joined.values()):
            return mark
        for cell, parts in joined.items():
            is_partly_known = not alone.isdisjoint(map(spelling_key, parts))
            if expected or (is_partly_known and (mark != "," or ", " not in cell)):
                doubts.append((cell, mark))
    if doubts:
        cell, mark = doubts[-1]
        raise UnclearError(
            f"{first[cell]}: {cell[:40]!r} may be one label or several.",
            "label_separator",
            f"For several give {{flag}} '{mark}', and for one --single-label.",
            [mark],
        )
    return None


def _named(place: str, value: Labels, names: Sequence[str]) -> Labels:
    def name(label: str) -> str:
        number = spelling_key(label)
        if not (re.fullmatch(r"[0-9]{1,6}", number) and int(number) < len(names)):
            cause = f"{place}: the labels' names are for 0 to {len(names) - 1}, and not for {label[:40]!r}."
            raise UnclearError(cause, "label_names", "Check {flag}.")
        return names[int(number)]

    return [name(label) for label in value] if isinstance(value, list) else value and name(value)
