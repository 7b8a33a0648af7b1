"""Tables that hold dialogues: a message a row, a question and its answer a row, or a list of messages a row."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from itertools import pairwise
from operator import gt, lt
from typing import Any
from unicodedata import normalize

from memiml_app.files.chats.dialogues import (
    NOT_SPEAKERS,
    TURNS,
    Said,
    Voice,
    dialogue,
    from_conversations,
    oldest_first,
    parts,
)
from memiml_app.files.chats.times import CLOCK, place_in_day_or_count, read_times, time_of
from memiml_app.files.grids.base import Row
from memiml_app.files.options import Found, ReadOptions
from memiml_app.files.tables import Table
from memiml_core.tables.columns import TEXT, Column, as_text
from memiml_core.tables.remarks import Remark, UnclearError
from memiml_core.tables.spellings import spelling_key
from memiml_core.types.errors import InvalidInputError

SPEAKER = Column("speaker_column", ("speaker", "sender|sendername|from|author", "role", "name|user|username|who"))
CONVERSATION = Column(
    "conversation_column",
    ("conversation|conversationid", "thread|threadid|chat|chatid|dialogue|dialogueid|session|sessionid"),
)
TIME = Column("time_column", ("timestamp|datetime|timestampms", "date|messagedate", "time", "createdat|sentat|sent|ts"))
QUESTION = Column("text_column", ("question|questions|prompt|instruction|q", *TEXT.usual))
ANSWER = Column("reply_column", ("answer|answers|reply|response|completion|output", "responses|replies"))
ASKER = Column("text_column", ("q|question|customer|user|human|context",))
ANSWERER = Column("reply_column", ("a|agent|assistant|bot",))
"""These two may as well hold people's names, so they count only in a table with no other column of texts."""
_CLOCK = Column("time_column", ("time",))
_MESSAGE_ID = Column("id_column", ("messageid|msgid", "id"))
_POSITION = Column("id_column", ("turn|seq|sequence|position|messageid|msgid", "id|no|nr|number|index|#"))
_ANSWERS_ID = Column("id_column", ("replyto|replytoid|replytomessageid|inreplyto|inreplytoid|parentid",))
_CONTENT = TEXT._replace(usual=(*TEXT.usual, "value"))


def from_log(table: Table, text_at: int, how: ReadOptions, notes: list[str]) -> Iterator[Found]:
    speaker_at = table.column(SPEAKER._replace(named=how.speaker_column))
    conversation_at = table.column(CONVERSATION._replace(named=how.conversation_column))
    if speaker_at is None:
        raise table.lacks(SPEAKER, "speaker")
    if speaker_at == text_at:
        raise table.lacks(TEXT, "messages")
    notes.append(
        f"Speakers are from the column {table.header[speaker_at]!r}, and messages from {table.header[text_at]!r}."
    )
    findings = table.source.findings
    findings.use_columns(speaker_column=speaker_at, text_column=text_at, conversation_column=conversation_at)
    links = [column.find(table.header)[:1] for column in (_MESSAGE_ID, _ANSWERS_ID)]
    rows, key = list(table.rows()), ""
    conversations = defaultdict(list)
    for (place, cells), when in zip(rows, times_of(table, rows, how, notes), strict=True):
        if conversation_at is not None:  # A merged cell has its value in its first row alone.
            key = normalize("NFKC", as_text(cells[conversation_at])) or key
        if text := message_text(cells[text_at]):
            if not (name := as_text(cells[speaker_at])):
                raise InvalidInputError(f"{place}: the message has no speaker.")
            id, answers = (spelling_key(as_text(cells[at[0]])) if at else "" for at in links)
            conversations[key].append(Said(place, name, text, when, id, answers))
    findings.said = everything = [said for conversation in conversations.values() for said in conversation]
    if everything and not how.me and not any(map((voice := Voice(None)).says, everything)):
        raise voice.missing(everything, more_advice="If it is no chat log, give --label-column or --unlabelled.")
    in_order = list(conversations.values())
    if not any(said.time for said in everything) and _runs_backwards(table, rows, how, notes):
        in_order = [conversation[::-1] for conversation in in_order]
    return from_conversations(oldest_first(in_order, notes), how.me, notes)


def _runs_backwards(table: Table, rows: Sequence[Row], how: ReadOptions, notes: list[str]) -> bool:
    """For a log with no dates: whether its clock or its messages' numbers nearly always fall."""
    if how.newest_first is not None:
        return how.newest_first
    for at in (*TIME._replace(named=how.time_column).find(table.header), *_POSITION.find(table.header)):
        places = [place for row in rows if (place := place_in_day_or_count(row.cells[at])) is not None]
        falls, rises = (sum(compare(a, b) for a, b in pairwise(places)) for compare in (gt, lt))
        if falls > 2 * rises:
            cause = f"The column {table.header[at]!r} shows that the newest message comes first."
            notes.append(Remark(cause, "newest_first", "If it does not, give --oldest-first."))
        if falls > 2 * rises or rises > 2 * falls:
            return falls > rises
    cause = "It has no dates, so its first message is taken as the oldest."
    notes.append(Remark(cause, "newest_first", "If that is the newest, give {flag}."))
    return False


def times_of(table: Table, rows: Sequence[Row], how: ReadOptions, notes: list[str]) -> list[datetime | None]:
    """Each row's time. The day and the clock may have a column each."""
    at = (
        table.column(TIME._replace(named=how.time_column))
        if how.time_column
        else min(TIME.find(table.header), default=None)
    )
    if at is None:
        return [None] * len(rows)
    table.source.findings.use_columns(time_column=at)
    cells = [row.cells[at] for row in rows]
    if clock_at := [number for number in _CLOCK.find(table.header)[:1] if number != at]:
        cells = [_joined(day, row.cells[clock_at[0]]) for day, row in zip(cells, rows, strict=True)]
    times = read_times(cells, how.date_order, notes)
    unread = [(row.place, text) for row, c, t in zip(rows, cells, times, strict=True) if not t and (text := as_text(c))]
    if unread and how.time_column:
        raise InvalidInputError(f"{unread[0][0]}: {unread[0][1][:40]!r} is no date. Write it as 2024-03-01 09:00.")
    if unread:
        notes.append(f"{len(unread):,} rows keep their place and get no time, as {unread[0][1][:40]!r} is no date.")
    elif any(times):
        notes.append(f"Times are from the column {table.header[at]!r}.")
    return times


def _joined(day: Any, clock: Any) -> Any:
    if isinstance(day, date):
        day = day.isoformat().removesuffix("T00:00:00")
    clock = as_text(clock.time() if isinstance(clock, datetime) else clock)
    has_clock = isinstance(day, time) or ":" in as_text(day)
    return f"{as_text(day)} {clock}" if as_text(day) and not has_clock and re.search(CLOCK, clock) else day


def from_pairs(
    table: Table, question_at: int, answer_at: int, how: ReadOptions, notes: list[str]
) -> list[Found | None]:
    """A dialogue for each row, or None for a question with no answer."""
    header, rows = table.header, list(table.rows())
    notes.append(f"Questions are from the column {header[question_at]!r}, and answers from {header[answer_at]!r}.")
    table.source.findings.use_columns(text_column=question_at, reply_column=answer_at)
    # In instruction data, `input` holds what the instruction is about.
    asked_at = [question_at, *(n for n, name in enumerate(header) if name == "input" and n != question_at)]
    found: list[Found | None] = []
    for (place, cells), when in zip(rows, times_of(table, rows, how, notes), strict=True):
        question = "\n\n".join(filter(None, (message_text(cells[at]) for at in asked_at if at != answer_at)))
        if (answer := message_text(cells[answer_at])) and not question:
            raise InvalidInputError(f"{place}: the answer has no question.")
        messages = [Said(place, "user", question), Said(place, "assistant", answer, when)]
        found.append((place, dialogue(messages, Voice(None))) if answer else None)
    if unanswered := found.count(None):
        notes.append(f"Left out {unanswered:,} with no answer.")
    return found


def from_messages(table: Table, place: str, messages: Any, me: str | None, notes: list[str]) -> list[dict[str, Any]]:
    """OpenAI's and ShareGPT's formats. System and tool messages are left out, and so are those of `weight` 0."""
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise InvalidInputError(f"{place}: `messages` must be a list of objects with a `role` and a `content`.")
    said = []
    for number, message in enumerate(messages, start=1):
        names, values = list(message), list(message.values())
        speakers, texts, times = ([values[n] for n in column.find(names)] for column in (SPEAKER, _CONTENT, TIME))
        if texts and (text := message_text(texts[0])) and message.get("weight") != 0:
            if not speakers:
                raise InvalidInputError(f"{place}: message {number} has no `role`.")
            said.append(Said(place, as_text(speakers[0]), text, time_of(times[0]) if times else None))
    table.source.findings.said += said
    voice = Voice(me)
    if not any(map(voice.says, said)):
        if not me and not {message.speaker.lower() for message in said} <= {"user", "human", *NOT_SPEAKERS}:
            raise voice.missing(said, place)
        notes.append(f"Left out {place}, where {me or 'the assistant'} says nothing.")
    (said,) = oldest_first([said], [])
    return [dialogue(part, voice) for part in parts(said, voice, whole=len(said) <= 10 * TURNS)]


def nobody_called(me: str, lists: Sequence[Any]) -> UnclearError:
    messages = [message for messages in lists for message in messages or ()]
    names = (as_text([*message.values()][n]) for message in messages for n in SPEAKER.find([*message])[:1])
    return Voice(me).missing([Said("", name, "") for name in names])


def message_text(content: Any) -> str:
    """It may come in parts, some of them pictures."""
    if isinstance(content, list):
        return " ".join(filter(None, (as_text(p.get("text") if isinstance(p, dict) else p) for p in content)))
    return as_text(content).replace("\r\n", "\n")
