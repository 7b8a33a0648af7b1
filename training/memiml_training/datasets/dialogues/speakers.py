"""What every dialogue reader returns."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from memiml_core.dialogue.prompt.privacy import Detail
from memiml_core.types.examples import Dialogue, Fact, Message

Said = TypeVar("Said", bound=Dialogue | Fact)

_EPOCH = datetime(2020, 1, 1, tzinfo=UTC)
_MOST_PAST, _MOST_NEW = 12, 4


@dataclass(frozen=True, eq=False)
class Speaker:
    """One task. Several may share a name, where one person's conversations are divided in several ways."""

    name: str
    past: Sequence[Dialogue | Fact]
    new: Sequence[Dialogue]
    description: Sequence[str] = ()
    """What is known to be true of the speaker, for judging replies."""
    topics: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By an example's digest. A new conversation draws on the past examples that share a topic with it."""
    details: Mapping[str, Sequence[Detail]] | None = None
    """By a message's text, its partner's details. None where the data does not mark them."""

    @property
    def position(self) -> float:
        """A number from 0 to 1 that depends on the name alone. Recipes divide speakers between stages by it."""
        return int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:6]) / 2**48


def in_order(examples: Iterable[Said]) -> list[Said]:
    """The examples with times that say they came in this order."""
    return [e.model_copy(update={"time": _EPOCH + timedelta(hours=n)}) for n, e in enumerate(examples)]  # type: ignore[misc]


def dialogue_of(turns: Iterable[tuple[bool, str]]) -> Dialogue | None:
    """From each message's text and whether it is the voice's. None if the voice says nothing."""
    messages = tuple(
        Message(role="assistant" if mine else "user", content=text) for mine, text in turns if text.strip()
    )
    return Dialogue(messages=messages) if any(message.role == "assistant" for message in messages) else None


def divided(conversations: Mapping[str, Sequence[Dialogue | None]]) -> list[Speaker]:
    """A speaker for each name with two conversations or more. The last third of them are the new ones."""
    speakers = []
    for name, found in conversations.items():
        dialogues = [dialogue for dialogue in found if dialogue]
        if len(dialogues) >= 2:
            new = min(_MOST_NEW, max(1, len(dialogues) // 3))
            speakers.append(Speaker(name, in_order(dialogues[:-new][-_MOST_PAST:]), dialogues[-new:]))
    return speakers
