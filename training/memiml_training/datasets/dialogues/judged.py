"""Replies that the generator wrote for written voices, each with a model's grade."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

from memiml_core.types.config import Frozen
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.dialogues.written import read_written
from memiml_training.datasets.labelled import read_lines


class Judged(Frozen):
    """Replies to the last message of one of a voice's new conversations."""

    voice: str
    conversation: int
    replies: dict[str, Literal[0, 1, 2]]
    """0 could not be sent, 1 could, and 2 is as good as the written reply."""


def read_judged(path: Path) -> list[tuple[Speaker, list[Judged]]]:
    """By voice. The voices lie in the same folder."""
    speakers, by_voice = {speaker.name: speaker for speaker in read_written(path.parent)}, defaultdict(list)
    for judged in map(Judged.model_validate_json, read_lines(path)):
        by_voice[speakers[judged.voice]].append(judged)
    return list(by_voice.items())
