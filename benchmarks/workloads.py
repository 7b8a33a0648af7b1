"""The texts that the benchmarks send: public test data, drawn with a fixed seed."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from memiml_core.types.examples import Dialogue, Message
from memiml_training.classification.benchmarks import banking
from memiml_training.datasets import short_texts
from memiml_training.datasets.dialogues.desks import read_customer_care
from memiml_training.datasets.dialogues.personachat import read_personas
from memiml_training.datasets.labelled import Row
from memiml_training.datasets.reviews import arsc_test_tasks


class Conversation(NamedTuple):
    task: str
    examples: list[dict[str, Any]]
    messages: list[Message]
    """They end with the partner's."""


class Workloads:
    def __init__(self, data: Path) -> None:
        self._data, self._rng = data, random.Random(0)
        self.arsc = arsc_test_tasks(data / "arsc")
        (self.banking,) = banking(10, data, "test")
        self._personas = read_personas(data / "personachat", "valid")
        self.speakers = sorted(self._personas[1::2], key=lambda speaker: -len(speaker.dialogues))

    def chats(self, users: int, dialogues: int, turn: int) -> list[Conversation]:
        """For each user, so many dialogues to teach, and another up to one of the partner's turns."""
        found = []
        for number, speaker in enumerate(self.speakers[:users]):
            messages = speaker.dialogues[0].messages
            end = [place for place, message in enumerate(messages) if message.role == "user"][: turn + 1][-1] + 1
            found.append(Conversation(f"user{number}", _dated(speaker.dialogues[1:][:dialogues]), list(messages[:end])))
        return found

    def desks(self, count: int, dialogues: int, questions: int) -> list[Conversation]:
        """Real support desks, each with some of its latest dialogues, and new customers' messages."""
        desks = read_customer_care(self._data / "customer_care", "test")[:count]
        return [
            Conversation(f"desk{number}", _dated(desk.past[-dialogues:]), list(new.messages[:-1]))
            for number, desk in enumerate(desks)
            for new in desk.new[:questions]
        ]

    def dialogues(self, count: int, messages: int) -> list[dict[str, Any]]:
        """Distinct ones of at most so many messages, oldest first."""
        cut = (Dialogue(messages=d.messages[:messages]) for speaker in self._personas for d in speaker.dialogues)
        return _dated(list({dialogue.digest: dialogue for dialogue in cut}.values())[:count])

    def years_of_chat(self, lines: int) -> list[dict[str, Any]]:
        """Dialogues with at least so many messages in all. Only Persona-Chat's training split is that long."""
        found: list[Dialogue] = []
        for dialogue in (
            d for speaker in read_personas(self._data / "personachat", "train") for d in speaker.dialogues
        ):
            if lines > 0:
                found.append(dialogue)
                lines -= len(dialogue.messages)
        return _dated(found)

    def short_texts(self, count: int) -> list[str]:
        return [text for text, _ in self._rng.choices(self.banking.queries, k=count)]

    def reviews(self, count: int) -> list[str]:
        return self._rng.sample(sorted({text for task in self.arsc for text, _ in task.queries}), count)

    def small_task(self, examples: int | None = None) -> list[Row]:
        """Two to five intents, with five examples each or with `examples` in all."""
        labels = self._rng.sample(sorted(self._by_label), self._rng.randint(2, 5))
        rows = [(self._by_label[label][shot], label) for shot in range(5) for label in labels]
        return rows[:examples]

    def intents(self, count: int) -> list[Row]:
        rows = dict(short_texts.intent_rows(self._data / "intents/CLINC150/train"))
        return self._rng.sample(sorted(rows.items()), count)

    @cached_property
    def _by_label(self) -> dict[str, list[str]]:
        texts = defaultdict(list)
        for text, label in self.banking.support:
            texts[label].append(text)
        return texts


def _dated(examples: Any) -> list[dict[str, Any]]:
    """As JSON, a minute apart in the order given."""
    start = datetime(2026, 1, 1, tzinfo=UTC)
    timed = (e.model_copy(update={"time": start + timedelta(minutes=n), "id": None}) for n, e in enumerate(examples))
    return [example.model_dump(mode="json", exclude_none=True) for example in timed]
