"""Takes pandas' and numpy's containers in, and gives predictions back as a data frame. Only that needs pandas."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from memiml_core.tables.columns import ASPECT, LABEL, TEXT, UNLABELLED, Column, as_text, folded, plain
from memiml_core.tables.declarations import declaring_rows, is_list_of_labels
from memiml_core.tables.label_cells import LabelRules, read_labels
from memiml_core.tables.remarks import UnclearError
from memiml_core.tables.spellings import respelled
from memiml_core.types.errors import InvalidInputError

P = TypeVar("P")

_SPEECH = ("messages", "fact")


class Predictions(list[P]):
    """One for each query, in order. A missing text has None."""

    row_index: Any = None
    """The index of the Series or DataFrame that was asked about."""

    def to_frame(self, scores: bool = True) -> Any:
        """A pandas DataFrame with a row for each query, indexed as the queries were, and a column for each score."""
        import pandas

        def row(prediction: Any) -> dict[str, Any]:
            fields: dict[str, Any] = {} if prediction is None else prediction.model_dump()
            by_label = fields.pop("scores", {})
            return fields | ({f"score_{label}": score for label, score in by_label.items()} if scores else {})

        frame = pandas.DataFrame(list(map(row, self)), index=self.row_index)
        return frame.astype({name: "boolean" for name in ("abstain", "truncated") if name in frame})


def queries_of(queries: Any) -> list[Any]:
    """The texts in a list, an array, a Series or a DataFrame, with None for each that is missing."""
    if isinstance(queries, str | bytes | Mapping):
        raise InvalidInputError("queries: give a list, even for one text.")
    if hasattr(queries, "columns"):
        columns = _columns(queries)
        cells = columns.get("messages") or columns[_text_column(list(columns))]
    elif hasattr(queries, "shape"):
        if tuple(queries.shape[1:]) not in ((), (1,)):
            raise InvalidInputError(f"queries: give one column of texts, and not the shape {tuple(queries.shape)}.")
        cells = list(queries.reshape(-1) if queries.shape[1:] else queries)
    else:
        return list(map(plain, queries))
    return [_text(cell) if not isinstance(cell := plain(given), list | tuple | dict) else cell for given in cells]


def in_place(given: Any, queries: Sequence[Any], answers: Iterable[object]) -> Predictions[Any]:
    """The answers to those of `queries_of(given)` that are not None, each in its query's place."""
    remaining = iter(answers)
    predictions = Predictions(None if query is None else next(remaining) for query in queries)
    if not callable(index := getattr(given, "index", None)):
        predictions.row_index = index
    return predictions


def examples_of(examples: Any, labels: Any = None) -> list[Any]:
    """Examples as the contract has them, from a DataFrame, from texts and their `labels`, or from records."""
    if labels is not None:
        texts, cells = queries_of(examples), _one_or_more_columns(labels)
        if len(texts) != len(cells):
            raise InvalidInputError(f"There are {len(texts):,} texts and {len(cells):,} labels.")
        return _from_columns({"text": texts, "label": cells})
    if hasattr(examples, "columns"):
        return _from_columns(_columns(examples))
    return [_with_plain_values(example) if isinstance(example, Mapping) else example for example in examples]


def declarations_of(labels: Mapping[Any, str] | Iterable[Any]) -> list[dict[str, Any]]:
    """From labels with their descriptions, or from their names alone."""
    if isinstance(labels, str):
        raise InvalidInputError("labels: give a list, or a dict of descriptions.")
    pairs = labels.items() if hasattr(labels, "items") else ((label, "") for label in labels)
    return [{"label": as_text(plain(label)), "description": as_text(plain(text))} for label, text in pairs]


def pile_of(texts: Any) -> list[dict[str, Any]]:
    """Unlabelled examples, from what `queries_of` takes. Missing and blank texts are left out."""
    return [{"unlabelled": text} for text in queries_of(texts) if as_text(text)]


def _columns(frame: Any) -> dict[str, list[Any]]:
    if len(set(names := list(map(str, frame.columns)))) < len(names):
        raise InvalidInputError("Two of the frame's columns have one name.")
    return {str(name): list(map(plain, frame[name])) for name in frame.columns}


def _one_or_more_columns(labels: Any) -> list[Any]:
    """A DataFrame of several columns has one for each label."""
    if hasattr(labels, "columns"):
        columns = _columns(labels)
        rows = zip(*columns.values(), strict=True)
        return [row[0] if len(row) == 1 else dict(zip(columns, row, strict=True)) for row in rows]
    return list(labels.reshape(-1) if getattr(labels, "shape", ())[1:] == (1,) else labels)


def _text(cell: Any) -> str | None:
    return (cell if isinstance(cell, str) else as_text(cell)) if as_text(cell) else None


def _text_column(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else _find(TEXT, "text", names)


def _find(column: Column, usual: str, names: Sequence[str]) -> str:
    if len(found := column.find(names) or column.find_by_last_word(names)) != 1:
        raise InvalidInputError(f"Among the columns {list(names)[:20]}, call the one that holds the {usual} {usual!r}.")
    return names[found[0]]


def _from_columns(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Other columns are ignored. A row with no text is left out, with a warning."""
    names, notes = list(columns), list[str]()
    count = len(next(iter(columns.values()), ()))
    if any(name in names for name in _SPEECH) and not LABEL.find(names):
        wanted = [name for name in (*_SPEECH, "time") if name in names]
        rows = [{n: cell for n in wanted if (cell := columns[n][at]) is not None} for at in range(count)]
        kept = {at: row for at, row in enumerate(rows) if any(as_text(row.get(name)) for name in _SPEECH)}
    else:
        piles = [columns[names[at]] for at in UNLABELLED.find(names)]
        kept = {at: {"unlabelled": text} for pile in piles for at, cell in enumerate(pile) if (text := _text(cell))}
        if not piles or LABEL.find(names):
            kept |= _labelled(columns, notes)
    notes += [f"Left out {count - len(kept):,} rows with no text."] * (len(kept) < count)
    for note in notes:
        warnings.warn(note, stacklevel=4)
    ids = [as_text(cell) for cell in columns.get("id", [None] * count)]
    return [kept[at] | ({"id": ids[at]} if ids[at] else {}) for at in sorted(kept)]


def _labelled(columns: Mapping[str, list[Any]], notes: list[str]) -> dict[int, dict[str, Any]]:
    """By position, the rows that have a text or declare a label."""
    names = list(columns)
    text_name, heading = _find(TEXT, "text", names), _find(LABEL, "label", names)
    texts, cells = columns[text_name], columns[heading]
    if text_name == "description" and heading == "label" and is_list_of_labels(cells):
        texts, declares = [None] * len(cells), [True] * len(cells)
    else:
        declares = declaring_rows(texts, columns.get("description", [None] * len(cells)))
    rows: dict[int, dict[str, Any]] = {at: {"text": text} for at, cell in enumerate(texts) if (text := _text(cell))}
    for aspects in (columns[names[at]] for at in ASPECT.find(names)[:1]):
        for at, row in rows.items():
            row |= {"aspect": aspect} if (aspect := as_text(aspects[at])) else {}
    is_multi = folded(heading) == "labels" and any(isinstance(cells[at], list | tuple | set) for at in rows)
    try:
        placed = [(f"position {at}", cells[at]) for at in rows]
        labels = read_labels(placed, heading, LabelRules(None, is_multi or None), (), [])
    except UnclearError as error:
        raise InvalidInputError(f"{error.remark.cause} Give each text a label or a list of them, or drop it.") from None
    declared = {at: as_text(columns["description"][at]) for at, does in enumerate(declares) if does}
    labels += [as_text(cells[at]) for at in declared]
    rows |= {at: {"description": description} for at, description in declared.items()}
    spelled = respelled([(f"position {at}", of or []) for at, of in zip(rows, labels, strict=True)], {}, notes)
    return {at: row | label for (at, row), label in zip(rows.items(), spelled, strict=True)}


def _with_plain_values(example: Mapping[str, Any]) -> dict[str, Any]:
    """A number or a boolean becomes text, as a label or an id. Anything else is left for validation to judge."""

    def text(value: Any) -> Any:
        return as_text(value) if isinstance(value := plain(value), int | float) else value

    fields = {name: plain(value) for name, value in example.items()}
    fields |= {name: text(fields[name]) for name in ("id", "label", "aspect") if name in fields}
    if isinstance(fields.get("labels"), list | tuple | set):
        fields["labels"] = list(map(text, fields["labels"]))
    return fields
