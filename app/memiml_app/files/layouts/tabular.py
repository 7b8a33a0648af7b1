"""Finds the examples in a table, by what its columns are."""

from collections.abc import Iterator, Sequence

from memiml_app.files.chats import logs
from memiml_app.files.grids.base import Grid
from memiml_app.files.headers import find_table
from memiml_app.files.layouts.labelled import from_labelled, from_pile, ids_of
from memiml_app.files.options import Found, Reading
from memiml_app.files.sources import Source
from memiml_app.files.tables import Table
from memiml_core.tables.columns import DESCRIPTION, LABEL, TEXT, UNLABELLED, Column, as_text
from memiml_core.tables.remarks import Remark
from memiml_core.types.errors import InvalidInputError

_MESSAGES = Column("text_column", ("messages", "conversations|conversation"))
_FACT = Column("text_column", ("fact|facts",))


def from_grids(source: Source, grids: Sequence[Grid], reading: Reading) -> list[Found]:
    how = reading.how
    text = TEXT._replace(named=how.text_column)
    others = [_FACT, UNLABELLED, *[_MESSAGES] * any(grid.has_fields for grid in grids)]
    described = [DESCRIPTION._replace(named=how.description_column)] * bool(how.description_column)
    table = find_table(source, grids, [text] if how.text_column else [text, *described, *others], how)
    found = _from_table(table, text, reading)
    reading.notes.extend(table.notes)
    return found


def _from_table(table: Table, text: Column, reading: Reading) -> list[Found]:
    how, header = reading.how, table.header
    if not next(table.rows(), None):
        raise InvalidInputError("It has a header but no examples.")
    if not table.skip:
        reading.notes.append(
            Remark("The first row is read as an example.", "header", "If it is a header, give {flag}.")
        )
    if how.unlabelled:
        return from_pile(table, reading)
    if how.description_column or how.aspect_column or UNLABELLED.find(header):
        return from_labelled(table, reading)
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
        advice = "To learn them as replies instead, give {flag}."
        reading.notes.append(Remark("Its column of answers is not used.", "reply_column", advice, table.headings))
    return from_labelled(table, reading)


def _messages_at(table: Table) -> int | None:
    """A `conversation` may be a list of messages, or only the id that a log's messages share."""
    if not table.grid.has_fields or (at := table.column(_MESSAGES)) is None:
        return None
    is_list = any(isinstance(row.cells[at], list) for row in table.rows())
    return at if is_list or table.header[at].lower() == "messages" else None


def _said(table: Table, messages_at: int | None, fact_at: int | None, reading: Reading) -> Iterator[Found]:
    how, rows, before = reading.how, list(table.rows()), len(reading.notes)
    times = logs.times_of(table, rows, how, reading.notes)
    has_voice = False
    for (place, cells), id, time in zip(rows, ids_of(table, rows, how), times, strict=True):
        when = {"time": time} if time else {}
        if fact_at is not None and (messages_at is None or cells[messages_at] is None):
            yield place, {"fact": as_text(cells[fact_at])} | id | when
            has_voice = True
        elif messages_at is not None:
            dialogues = logs.from_messages(table, place, cells[messages_at], how.me, reading.notes)
            yield from ((place, when | fields | (id if len(dialogues) == 1 else {})) for fields in dialogues)
            has_voice |= bool(dialogues)
    if how.me and not has_voice and messages_at is not None:
        raise logs.nobody_called(how.me, [row.cells[messages_at] for row in rows])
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
            raise table.lacks(text, "questions")
        return None
    found = logs.from_pairs(table, asked[0], answer_at, how, reading.notes)
    ids = ids_of(table, list(table.rows()), how)
    return [(pair[0], pair[1] | id) for pair, id in zip(found, ids, strict=True) if pair]
