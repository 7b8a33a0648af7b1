"""Takes pandas' and numpy's containers in, and gives predictions back as a data frame. Only that needs pandas."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from memiml_core.tables.columns import LABEL, TEXT, Column, as_text, folded, plain
from memiml_core.tables.label_cells import LabelRules, UnclearLabelsError, read_labels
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
        return _from_columns({"text": texts, "label": cells}, examples)
    if hasattr(examples, "columns"):
        return _from_columns(_columns(examples), examples)
    return [_with_plain_values(example) if isinstance(example, Mapping) else example for example in examples]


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


def _from_columns(columns: Mapping[str, list[Any]], frame: Any) -> list[dict[str, Any]]:
    """Other columns are ignored. A row with no text is left out, with a warning."""
    names, notes = list(columns), list[str]()
    is_speech = any(name in names for name in _SPEECH) and not LABEL.find(names)
    if is_speech:
        wanted = [name for name in (*_SPEECH, "time") if name in names]
        rows = [{n: cell for n in wanted if (cell := columns[n][at]) is not None} for at in range(len(frame))]
        kept = [at for at, row in enumerate(rows) if any(as_text(row.get(name)) for name in _SPEECH)]
        fields = [rows[at] for at in kept]
    else:
        rows = [{"text": _text(cell)} for cell in columns[_find(TEXT, "text", names)]]
        kept, heading = [at for at, row in enumerate(rows) if row["text"]], _find(LABEL, "label", names)
        places = [f"position {at}" for at in kept]
        cells = [columns[heading][at] for at in kept]
        is_multi = folded(heading) == "labels" and any(isinstance(cell, list | tuple | set) for cell in cells)
        try:
            labels = read_labels(
                [*zip(places, cells, strict=True)], heading, LabelRules(None, is_multi or None), (), []
            )
        except UnclearLabelsError as error:
            raise InvalidInputError(f"{error.problem} Give each text a label or a list of them, or drop it.") from None
        spelled = respelled([(place, of or []) for place, of in zip(places, labels, strict=True)], {}, notes)
        fields = [rows[at] | label for at, label in zip(kept, spelled, strict=True)]
    notes += [f"Left out {len(rows) - len(kept):,} rows with no text."] * (len(kept) < len(rows))
    for note in notes:
        warnings.warn(note, stacklevel=4)
    ids = [as_text(columns["id"][at]) if "id" in columns else "" for at in kept]
    return [example | ({"id": id} if id else {}) for example, id in zip(fields, ids, strict=True)]


def _with_plain_values(example: Mapping[str, Any]) -> dict[str, Any]:
    """A number or a boolean becomes text, as a label or an id. Anything else is left for validation to judge."""

    def text(value: Any) -> Any:
        return as_text(value) if isinstance(value := plain(value), int | float) else value

    fields = {name: plain(value) for name, value in example.items()}
    fields |= {name: text(fields[name]) for name in ("id", "label") if name in fields}
    if isinstance(fields.get("labels"), list | tuple | set):
        fields["labels"] = list(map(text, fields["labels"]))
    return fields
