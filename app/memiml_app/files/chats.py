"""Turns chat logs, and OpenAI's fine-tuning format, into dialogues."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from memiml_app.files.tables import TEXT, Column, Table, as_text
from memiml_core.types.errors import InvalidInputError

SPEAKER = Column("--speaker-column", ("speaker", "sender|sendername|from|author", "role", "name|user|username|who"))
CONVERSATION = Column(
    "--conversation-column",
    ("conversation|conversationid", "thread|threadid|chat|chatid|dialogue|dialogueid|session|sessionid"),
)
_TURNS = 20
_NOT_SPEAKERS = ("system", "developer", "tool", "function")


class _Said(NamedTuple):
    place: str
    speaker: str
    text: str


def from_log(
    table: Table, text_at: int, speaker: Column, conversation: Column, me: str | None, notes: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Everyone but `me` is the partner."""
    speaker_at, conversation_at = table.column(speaker), table.column(conversation)
    if speaker_at is None:
        raise InvalidInputError(f"None of the columns {table.names} holds the speaker. Name it with --speaker-column.")
    conversations, key = defaultdict(list), ""
    for place, cells in table.rows():
        if conversation_at is not None:  # A merged cell has its value in its first row alone.
            key = normalize("NFKC", as_text(cells[conversation_at])) or key
        if text := _text(cells[text_at]):
            if not (name := as_text(cells[speaker_at])):
                raise InvalidInputError(f"{place}: the message has no speaker.")
            conversations[key].append(_Said(place, name, text))
    everything = [said for own in conversations.values() for said in own]
    if everything and not any(_is_mine(said, me) for said in everything):
        raise InvalidInputError(_no_voice(everything, me) + (" If it is no chat log, give --label-column." * (not me)))
    notes.append(
        f"Speakers are from the column {table.header[speaker_at]!r}, and messages from {table.header[text_at]!r}."
    )
    for own in conversations.values():
        yield from ((part[0].place, _dialogue(part, me)) for part in _parts(own, me))


def from_messages(place: str, messages: Any, me: str | None, notes: list[str]) -> list[dict[str, Any]]:
    """System and tool messages are left out, and so are replies with a `weight` of 0."""
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise InvalidInputError(f"{place}: `messages` must be a list of objects with a `role` and a `content`.")
    said = []
    for number, message in enumerate(messages, start=1):
        speakers, texts = ([[*message.values()][n] for n in column.find([*message])] for column in (SPEAKER, TEXT))
        if texts and (text := _text(texts[0])) and message.get("weight") != 0:
            if not speakers:
                raise InvalidInputError(f"{place}: message {number} has no `role`.")
            said.append(_Said(place, as_text(speakers[0]), text))
    if not any(_is_mine(own, me) for own in said):
        if not me and not {own.speaker.lower() for own in said} <= {"user", *_NOT_SPEAKERS}:
            raise InvalidInputError(f"{place}: {_no_voice(said, me)}")
        notes.append(f"Left out {place}, where {me or 'the assistant'} says nothing.")
    return [_dialogue(part, me) for part in _parts(said, me, whole=len(said) <= 10 * _TURNS)]


def _parts(said: Sequence[_Said], me: str | None, whole: bool = False) -> list[list[_Said]]:
    """Runs of about 20 messages, each cut before a partner's turn, in which the voice speaks."""
    parts: list[list[_Said]] = [[]]
    for own in said:
        is_new_turn = len(parts[-1]) >= _TURNS and _is_mine(parts[-1][-1], me) and not _is_mine(own, me)
        if not whole and (is_new_turn or len(parts[-1]) >= 5 * _TURNS):
            parts.append([])
        if own.speaker.lower() not in _NOT_SPEAKERS or _is_mine(own, me):
            parts[-1].append(own)
    return [part for part in parts if any(_is_mine(own, me) for own in part)]


def _dialogue(said: Sequence[_Said], me: str | None) -> dict[str, Any]:
    return {"messages": [{"role": "assistant" if _is_mine(s, me) else "user", "content": s.text} for s in said]}


def _is_mine(said: _Said, me: str | None) -> bool:
    return said.speaker.casefold() == (me or "assistant").strip().casefold()


def _no_voice(said: Sequence[_Said], me: str | None) -> str:
    names = [name[:40] for name, _ in Counter(own.speaker for own in said).most_common(10)]
    return f"{f'Nobody is called {me!r}. ' * bool(me)}Say whose voice to learn with --me, one of {names}."


def _text(content: Any) -> str:
    """A message's text. It may come in parts, some of them pictures."""
    if isinstance(content, list):
        return " ".join(filter(None, (as_text(p.get("text") if isinstance(p, dict) else p) for p in content)))
    return as_text(content).replace("\r\n", "\n")
