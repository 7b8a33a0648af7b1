"""Cuts conversations into dialogues between one voice and its partner, who is everyone else."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from memiml_app.files.chats.notices import what_was_said
from memiml_app.files.options import Found
from memiml_core.tables.remarks import UnclearError
from memiml_core.tables.spellings import lookalikes, spelling_key
from memiml_core.types.errors import InvalidInputError

TURNS = 20
_MOST_OFFERED = 100
NOT_SPEAKERS = ("system", "developer", "tool", "function", "function_call", "observation")
_ASSISTANT = ("assistant", "gpt", "chatgpt", "bard", "bing", "model")
_PAUSE, _LATE_ANSWER = timedelta(hours=6), timedelta(days=2)


class Said(NamedTuple):
    place: str
    speaker: str
    text: str
    time: datetime | None = None
    id: str = ""
    answers: str = ""
    """The id of the message that it replies to, where the export says."""
    aliases: tuple[str, ...] = ()


class Voice:
    """Tells the messages of `me` from the others, however the name is spelled."""

    def __init__(self, me: str | None) -> None:
        self.me = me
        self._key: Callable[[str], str] = cache(lambda name: spelling_key(name.strip("~@\u202f ")))
        self._names = {self._key(me)} if me else set(_ASSISTANT)

    def says(self, said: Said) -> bool:
        return any(self._key(name) in self._names for name in (said.speaker, *said.aliases))

    def missing(self, messages: Sequence[Said], place: str = "", more_advice: str = "") -> UnclearError:
        names = [name for name, _ in Counter(said.speaker for said in messages).most_common(_MOST_OFFERED)]
        cause = f"Nobody is called {self.me!r}." if self.me else "No speaker is marked as the voice."
        advice = f"Say whose voice to learn with {{flag}}, one of {[name[:40] for name in names[:10]]}. {more_advice}"
        return UnclearError(f"{place}: {cause}" if place else cause, "me", advice, names)

    def doubts(self, messages: Sequence[Said]) -> Iterator[str]:
        for pair in lookalikes(Counter(self._key(said.speaker) for said in messages), {}):
            if len(self._names.intersection(pair)) == 1:
                yield f"The speakers {pair[1]!r} and {pair[0]!r} look alike, and only {self.me!r} is the voice."


def from_conversations(conversations: Sequence[Sequence[Said]], me: str | None, notes: list[str]) -> Iterator[Found]:
    """Each conversation is in the order in which it was said."""
    voice, everything = Voice(me), [said for conversation in conversations for said in conversation]
    if everything and not any(map(voice.says, everything)):
        raise voice.missing(everything)
    spoken = [[said._replace(text=what_was_said(said.text)) for said in conversation] for conversation in conversations]
    if everything and not any(said.text and voice.says(said) for conversation in spoken for said in conversation):
        raise InvalidInputError(f"{me or 'The assistant'} says nothing but attachments and deleted messages.")
    if dropped := sum(not said.text for conversation in spoken for said in conversation):
        notes.append(f"Left out {dropped:,} attachments, deleted messages and other notices.")
    notes += voice.doubts(everything)
    for conversation in spoken:
        yield from ((part[0].place, dialogue(part, voice)) for part in parts(conversation, voice))


def oldest_first(conversations: Sequence[Sequence[Said]], notes: list[str], sort: bool = True) -> list[list[Said]]:
    """Messages of the same minute keep their order, which is the reverse of the file's if that runs backwards.

    Local times go back when the clocks do, so a log that is known to be in order is better not sorted.
    """
    times = ([said.time for said in conversation if said.time] for conversation in conversations)
    if is_backward := sum((a > b) - (a < b) for of_one in times for a, b in pairwise(of_one)) > 0:
        notes.append("The newest message comes first, so it was read from the end.")
    ordered = []
    for conversation in conversations:
        messages = list(reversed(conversation) if is_backward else conversation)
        if sort and (last := next((said.time for said in messages if said.time), None)):
            # A message with no time stays with the one before it.
            keys = [(last := said.time or last) for said in messages]
            messages = [messages[n] for n in sorted(range(len(keys)), key=keys.__getitem__)]
        ordered.append(messages)
    return ordered


def parts(messages: Sequence[Said], voice: Voice, whole: bool = False) -> list[list[Said]]:
    """Runs in which the voice speaks. Each ends at a long pause, or after about 20 messages and before a partner's."""
    by_id = {said.id: said for said in messages if said.id and said.text}
    runs: list[list[Said]] = [[]]
    previous, is_answered = None, False
    for said in messages:
        is_mine = voice.says(said)
        if not is_mine and said.speaker.lower() in NOT_SPEAKERS:
            continue
        if not said.text:
            is_answered |= is_mine
            continue
        if is_answered and not is_mine and previous and not voice.says(previous):
            runs.append([])  # The voice answered with a picture alone, so its next words answer something else.
        is_answered = False
        if previous and not whole:
            was_mine, length = voice.says(previous), len(runs[-1])
            pause = said.time - previous.time if said.time and previous.time else timedelta()
            is_full = length >= (TURNS if was_mine and not is_mine else 5 * TURNS)
            if is_full or pause > (_LATE_ANSWER if is_mine and not was_mine else _PAUSE):
                runs.append([])
        if is_mine and (answered := by_id.get(said.answers)) and not voice.says(answered):
            _end_with(runs[-1], answered, voice)
        runs[-1].append(previous := said)
    return [run for run in runs if any(map(voice.says, run))]


def _end_with(run: list[Said], answered: Said, voice: Voice) -> None:
    """Makes the answered message the partner's last, in place of whatever others said in between."""
    since = []
    while run and not voice.says(run[-1]):
        since.append(run.pop())
    if answered in since:
        run += [said for said in reversed(since[since.index(answered) :]) if said.speaker == answered.speaker]
    elif since or next((said for said in reversed(run) if not voice.says(said)), None) != answered:
        run.append(answered)


def dialogue(messages: Sequence[Said], voice: Voice) -> dict[str, Any]:
    """Its time is that of the voice's last message."""
    turns = [{"role": "assistant" if voice.says(said) else "user", "content": said.text} for said in messages]
    time = next((said.time for said in reversed(messages) if said.time and voice.says(said)), None)
    return {"messages": turns} | ({"time": time} if time else {})
