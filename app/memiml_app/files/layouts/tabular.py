"""Finds the examples in a table, by what its columns are."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from memiml_app.files.chats import logs
from memiml_app.files.grids.base import Grid, Row
from memiml_app.files.headers import find_table
from memiml_app.files.layouts.label_columns import label_cells
from memiml_app.files.options import Found, ReadOptions
from memiml_app.files.sources import Source
from memiml_app.files.tables import Table
from memiml_core.tables.columns import LABEL, TEXT, Column, as_text
from memiml_core.tables.label_cells import LabelRules, read_labels
from memiml_core.tables.spellings import respelled
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Kind

_MESSAGES = Column("--text-column", ("messages", "conversations|conversation"))
_FACT = Column("--text-column", ("fact|facts",))


class Reading(NamedTuple):
    """What is known before a file is read, and the notes that are made on the way."""

    how: ReadOptions
    known_labels: dict[str, int]
    kind: Kind | None
    notes: list[str]


def from_grids(source: Source, grids: Sequence[Grid], reading: Reading) -> list[Found]:
    how = reading.how
    text = TEXT._replace(named=how.text_column)
    others = [_FACT, *[_MESSAGES] * any(grid.has_fields for grid in grids)]
    table = find_table(source, grids, [text] if how.text_column else [text, *others], how)
    header = table.header
    if not next(table.rows(), None):
        raise InvalidInputError("It has a header but no examples.")
    if not table.skip:
        reading.notes.append("The first row is read as an example. If it is a header, give --header.")
    messages_at = _messages_at(table)
    fact_at = None if text.find(header) and messages_at is None else table.column(_FACT)
    if messages_at is not None or fact_at is not None:
        return list(_said(table, messages_at, fact_at, reading))
    has_labels = bool(how.label_column or (LABEL.find(header) and reading.kind != "dialogue"))
    has_speakers = bool(how.speaker_column or logs.SPEAKER.find(header))
    may_be_pairs = how.reply_column or not (has_labels or how.speaker_column or (how.me and has_speakers))
    if may_be_pairs and (pairs := _pairs(table, text, reading)) is not None:
        return pairs
    if how.me or how.speaker_column or (has_speakers and not has_labels):
        return list(logs.from_log(table, table.text_at(text), how, reading.notes))
    if logs.ANSWER.find(header) and logs.QUESTION.find(header) and not how.label_column:
        reading.notes.append("To learn its answers as replies instead, give --reply-column.")
    return _labelled(table, table.text_at(text), reading)


def _messages_at(table: Table) -> int | None:
    """A `conversation` may be a list of messages, or only the id that a log's messages share."""
    if not table.grid.has_fields or (at := table.column(_MESSAGES)) is None:
        return None
    is_list = any(isinstance(row.cells[at], list) for row in table.rows())
    return at if is_list or table.header[at].lower() == "messages" else None


def _ids(table: Table, rows: Sequence[Row], how: ReadOptions) -> list[dict[str, Any]]:
    """Row numbers of two spreadsheets would overwrite each other, so only a JSON string is taken unasked."""
    is_json = table.grid.has_fields and table.source.ending != "parquet"
    if (at := table.column(Column("--id-column", ("id",) * is_json, how.id_column))) is None:
        return [{}] * len(rows)
    return [{"id": as_text(cells[at])} if how.id_column or isinstance(cells[at], str) else {} for _, cells in rows]


def _said(table: Table, messages_at: int | None, fact_at: int | None, reading: Reading) -> Iterator[Found]:
    how, rows, before = reading.how, list(table.rows()), len(reading.notes)
    times = logs.times_of(table, rows, how, reading.notes)
    has_voice = False
    for (place, cells), id, time in zip(rows, _ids(table, rows, how), times, strict=True):
        when = {"time": time} if time else {}
        if fact_at is not None and (messages_at is None or cells[messages_at] is None):
            yield place, {"fact": as_text(cells[fact_at])} | id | when
            has_voice = True
        elif messages_at is not None:
            dialogues = logs.from_messages(place, cells[messages_at], how.me, reading.notes)
            yield from ((place, when | fields | (id if len(dialogues) == 1 else {})) for fields in dialogues)
            has_voice |= bool(dialogues)
    if how.me and not has_voice and messages_at is not None:
        raise InvalidInputError(logs.nobody_called(how.me, [row.cells[messages_at] for row in rows]))
    if (unlisted := len(reading.notes) - before - 10) > 0:
        reading.notes[before + 10 :] = [f"Left out {unlisted:,} more like those."]


def _pairs(table: Table, text: Column, reading: Reading) -> list[Found] | None:
    """The dialogues of a sheet of questions and answers, or None if it is no such sheet."""
    how = reading.how
    answer_at = table.column(logs.ANSWER._replace(named=how.reply_column))
    if answer_at is None and set(TEXT.find(table.header)) <= set(logs.ASKER.find(table.header)):
        answer_at = table.column(logs.ANSWERER)
    asked = [at for column in (logs.QUESTION, logs.ASKER) for at in column.find(table.header) if at != answer_at]
    if how.text_column:
        asked = [table.text_at(text)]
    if len(table.header) == 2 and (how.reply_column or reading.kind == "dialogue") and not how.me:
        answer_at = 1 - (*asked, 0)[0] if answer_at is None else answer_at
        asked = [1 - answer_at]
    if answer_at is None or not asked:
        if how.reply_column:
            raise InvalidInputError(f"None of the columns {table.names} holds the questions. Give --text-column.")
        return None
    found = logs.from_pairs(table, asked[0], answer_at, how, reading.notes)
    ids = _ids(table, list(table.rows()), how)
    return [(pair[0], pair[1] | id) for pair, id in zip(found, ids, strict=True) if pair]


def _labelled(table: Table, text_at: int, reading: Reading) -> list[Found]:
    how, known, kind, notes = reading
    rows = list(table.rows())
    if nested := next((row for row in rows if isinstance(row.cells[text_at], dict | list)), None):
        raise InvalidInputError(f"{nested.place}: the text is a list or an object.")
    heading, cells = label_cells(table, rows, text_at, how, notes)
    rules = LabelRules(
        separator=how.label_separator,
        multi_label=True if how.multi_label is None and kind == "multilabel" else how.multi_label,
        skip_unlabelled=how.skip_unlabelled,
        names=[name.strip() for name in how.label_names.split(",")] if how.label_names else (),
        is_named_column=bool(how.label_column),
    )
    labels = read_labels(
        [(row.place, cell) for row, cell in zip(rows, cells, strict=True)], heading, rules, known, notes
    )
    kept = [(row, id, of) for row, id, of in zip(rows, _ids(table, rows, how), labels, strict=True) if of is not None]
    if skipped := len(rows) - len(kept):
        notes.append(f"Left out {skipped:,} with no label.")
    fields = respelled([(row.place, of) for row, _, of in kept], known, notes)
    return [
        (row.place, {"text": as_text(row.cells[text_at]).replace("\r\n", "\n")} | label | id)
        for (row, id, _), label in zip(kept, fields, strict=True)
    ]
