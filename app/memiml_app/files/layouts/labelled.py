"""Tables for a classifier: texts with their labels, labels with their descriptions, and texts alone."""

from collections.abc import Iterator, Sequence
from typing import Any

from memiml_app.files.grids.base import Row
from memiml_app.files.layouts.label_columns import label_cells
from memiml_app.files.options import Found, Reading, ReadOptions
from memiml_app.files.tables import Table
from memiml_core.tables.columns import ASPECT, DESCRIPTION, LABEL, TEXT, UNLABELLED, Column, as_text, folded
from memiml_core.tables.declarations import declaring_rows, is_list_of_labels
from memiml_core.tables.label_cells import LabelRules, read_labels
from memiml_core.tables.remarks import Remark
from memiml_core.tables.spellings import respelled
from memiml_core.types.errors import InvalidInputError

PICKED = "picked_for_review"
"""The column that marks a review file's rows."""
_LABEL_NAME = LABEL._replace(usual=(*LABEL.usual, "name|labelname"))


def ids_of(table: Table, rows: Sequence[Row], how: ReadOptions) -> list[dict[str, Any]]:
    """Row numbers of two spreadsheets would overwrite each other, so only a JSON string is taken unasked."""
    is_json = table.grid.has_fields and table.source.ending != "parquet"
    if (at := table.column(Column("id_column", ("id",) * is_json, how.id_column))) is None:
        return [{}] * len(rows)
    return [{"id": as_text(cells[at])} if how.id_column or isinstance(cells[at], str) else {} for _, cells in rows]


def from_pile(table: Table, reading: Reading) -> list[Found]:
    how, rows = reading.how, list(table.rows())
    at = None if how.text_column else table.column(UNLABELLED)
    at = table.text_at(TEXT._replace(named=how.text_column)) if at is None else at
    reading.notes.append(f"Texts are from the column {table.header[at]!r}, and are taught with no label.")
    table.source.findings.use_columns(text_column=at)
    kept = [row for row in rows if as_text(row.cells[at])]
    if skipped := len(rows) - len(kept):
        reading.notes.append(f"Left out {skipped:,} with no text.")
    return _pile(table, kept, at, how)


def from_labelled(table: Table, reading: Reading) -> list[Found]:
    """Each row is an example, a declaration or an unlabelled text, by which of its cells are filled."""
    how, rows, found = reading.how, list(table.rows()), list[Found]()
    text = TEXT._replace(named=how.text_column)
    if (pile_at := table.column(UNLABELLED)) is not None and not how.text_column:
        others = [at for column in (text, LABEL) for at in column.find(table.header)]
        are_alone = [not any(as_text(row.cells[at]) for at in others) for row in rows]
        pile, rows = _parted(rows, are_alone)
        found += _pile(table, pile, pile_at, how)
    declaring, description_at = _declaring(table, rows, reading) if rows else ([], None)
    if declaring:
        texts_at = _other_texts(table, description_at, how)
        only_declaring = {id(row) for row in declaring if not any(as_text(row.cells[at]) for at in texts_at)}
        # A row that is also an example gives its id to the example.
        ids = [fields if id(row) in only_declaring else {} for row, fields in _with_ids(table, declaring, how)]
        naming = reading
        if {"label", "labels"} <= set(table.header) and not how.label_column:  # As in a multi-label task's examples.
            naming, reading = (_with_label_column(reading, name) for name in ("label", "labels"))
        found += _declarations(table, declaring, ids, description_at, naming)
        rows = [row for row in rows if id(row) not in only_declaring]
        declared = {fields["label"]: 0 for _, fields in found if "label" in fields}
        reading = reading._replace(known_labels=declared | reading.known_labels)
    return found + (_examples(table, rows, table.text_at(text), reading) if rows else [])


def _with_label_column(reading: Reading, name: str) -> Reading:
    return reading._replace(how=reading.how.model_copy(update={"label_column": name}))


def _parted(rows: Sequence[Row], marks: Sequence[bool]) -> tuple[list[Row], list[Row]]:
    pairs = list(zip(rows, marks, strict=True))
    return [row for row, mark in pairs if mark], [row for row, mark in pairs if not mark]


def _with_ids(table: Table, rows: Sequence[Row], how: ReadOptions) -> Iterator[tuple[Row, dict[str, Any]]]:
    return zip(rows, ids_of(table, rows, how), strict=True)


def _text(row: Row, at: int) -> str:
    if isinstance(row.cells[at], dict | list):
        raise InvalidInputError(f"{row.place}: the text is a list or an object.")
    return as_text(row.cells[at]).replace("\r\n", "\n")


def _pile(table: Table, rows: Sequence[Row], at: int, how: ReadOptions) -> list[Found]:
    return [(row.place, {"unlabelled": _text(row, at)} | id) for row, id in _with_ids(table, rows, how)]


def _other_texts(table: Table, description_at: int | None, how: ReadOptions) -> list[int]:
    """The columns of texts, if the descriptions' is left aside."""
    header = ["" if at == description_at else name for at, name in enumerate(table.header)]
    text = TEXT._replace(named=how.text_column)
    return [table.text_at(text)] if how.text_column else text.find(header) or text.find_by_last_word(header)


def _declaring(table: Table, rows: Sequence[Row], reading: Reading) -> tuple[list[Row], int | None]:
    """The rows that declare a label, and the column of their descriptions if there is one."""
    how, header = reading.how, table.header
    labels_at = LABEL._replace(named=how.label_column).find(header)
    at = table.column(DESCRIPTION._replace(named=how.description_column))
    texts_at = _other_texts(table, at, how)
    is_list = len(labels_at) == 1 and is_list_of_labels([row.cells[labels_at[0]] for row in rows])
    if at is None or at in texts_at:
        return (list(rows) if is_list and len(table.headings) == 1 and not texts_at else []), None
    is_certain = bool(how.description_column) or header[at].lower().startswith("label")
    if texts_at:
        descriptions = [row.cells[at] if table.grid.has_fields else as_text(row.cells[at]) or None for row in rows]
        if is_certain:
            return _parted(rows, [description is not None for description in descriptions])[0], at
        return _parted(rows, declaring_rows([row.cells[texts_at[0]] for row in rows], descriptions))[0], at
    # A bank statement's `description,category` holds examples, even if it has one of each category.
    if not is_certain and is_list and (folded(header[labels_at[0]]) == "label" or labels_at[0] < at):
        cause = f"Each label has one row, so {header[at]!r} is read as describing it."
        reading.notes.append(Remark(cause, "text_column", "If it holds examples, give {flag}.", [header[at]]))
        is_certain = True
    return (list(rows) if is_certain else []), at


def _declarations(
    table: Table, rows: Sequence[Row], ids: Sequence[dict[str, Any]], description_at: int | None, reading: Reading
) -> list[Found]:
    how, known, _, notes = reading
    at = table.column(_LABEL_NAME._replace(named=how.label_column))
    if at is None and len(table.header) == 2 and description_at is not None:
        at = 1 - description_at
    if at is None or at == description_at:
        raise table.lacks(LABEL, "labels")
    table.source.findings.use_columns(label_column=at, description_column=description_at)
    described = "" if description_at is None else f", with descriptions from {table.header[description_at]!r}"
    notes.append(f"The labels in the column {table.header[at]!r} are declared{described}.")
    rules = _rules(reading)._replace(multi_label=False, separator=None, skip_unlabelled=False)
    labels = read_labels([(row.place, row.cells[at]) for row in rows], table.header[at], rules, known, notes)
    spelled = respelled([(row.place, label or "") for row, label in zip(rows, labels, strict=True)], known, notes)
    first: dict[tuple[str, str], Found] = {}
    for row, label, id in zip(rows, spelled, ids, strict=True):
        description = "" if description_at is None else _text(row, description_at)
        first.setdefault((label["label"], description), (row.place, label | {"description": description} | id))
    return list(first.values())


def _rules(reading: Reading) -> LabelRules:
    how = reading.how
    return LabelRules(
        separator=how.label_separator,
        multi_label=True if how.multi_label is None and reading.kind == "multilabel" else how.multi_label,
        skip_unlabelled=how.skip_unlabelled,
        names=[name.strip() for name in how.label_names.split(",")] if how.label_names else (),
        is_named_column=bool(how.label_column),
    )


def _examples(table: Table, rows: Sequence[Row], text_at: int, reading: Reading) -> list[Found]:
    how, known, _, notes = reading
    aspect_at = table.column(ASPECT._replace(named=how.aspect_column))
    heading, cells = label_cells(table, rows, text_at, aspect_at, how, notes)
    if aspect_at is not None and (aspect_at == text_at or table.header[aspect_at] == heading):
        aspect_at = None  # The task is then to name the aspect.
    if aspect_at is not None:
        notes.append(f"Each label concerns the aspect in the column {table.header[aspect_at]!r}.")
    table.source.findings.use_columns(aspect_column=aspect_at)
    placed = [(row.place, cell) for row, cell in zip(rows, cells, strict=True)]
    labels = read_labels(placed, heading, _rules(reading), known, notes)
    kept = [(row, id, of) for row, id, of in zip(rows, ids_of(table, rows, how), labels, strict=True) if of is not None]
    if skipped := len(rows) - len(kept):
        notes.append(f"Left out {skipped:,} with no label.")
    found, picked_at = [], table.header.index(PICKED) if PICKED in table.header else None
    for (row, id, _), label in zip(
        kept, respelled([(row.place, of) for row, _, of in kept], known, notes), strict=True
    ):
        aspect = "" if aspect_at is None else _text(row, aspect_at)
        extras = {"aspect": aspect, PICKED: picked_at is not None and bool(as_text(row.cells[picked_at]))}
        given = {name: value for name, value in extras.items() if value}
        found.append((row.place, {"text": _text(row, text_at)} | label | id | given))
    return found
