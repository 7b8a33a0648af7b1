"""Reads the speakers that a recipe names."""

from collections.abc import Callable
from functools import cache
from itertools import groupby, zip_longest
from pathlib import Path

from memiml_core.types.errors import InvalidInputError
from memiml_training.datasets.dialogues import chats, desks, personachat, written
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.own_tasks import own_speakers
from memiml_training.engine.recipe import SpeakerSource

_READERS: dict[str, Callable[[Path], list[Speaker]]] = {
    "written": written.read_written,
    "personachat": personachat.training_speakers,
    "cmu_dog": chats.read_cmu_dog,
    "persuasion": chats.read_persuasion,
    "diplomacy": chats.read_diplomacy,
    "casino": chats.read_casino,
    "topical_chat": chats.read_topical_chat,
    "realtalk": lambda folder: chats.read_realtalk(folder, "valid"),
    "customer_care": lambda folder: desks.read_customer_care(folder, "train"),
    "sgd": desks.read_sgd,
    "ubuntu_irc": desks.read_ubuntu_irc,
}


def read_speakers(source: SpeakerSource, data: Path) -> list[Speaker]:
    path = (written.VOICES if source.format == "written" else data) / (source.path or source.format)
    speakers = own_speakers(path)[not source.weight] if source.format == "tasks" else _read(source.format, path)
    low, high = source.part
    chosen = sorted((s for s in speakers if low <= s.position < high), key=lambda speaker: speaker.position)
    if not chosen:
        raise InvalidInputError(f"{path} has no speaker in the part {low} to {high}. Widen the source's `part`.")
    # Where a person makes several tasks, everyone's first comes before anyone's second.
    by_person = [list(tasks) for _, tasks in groupby(chosen, lambda speaker: speaker.name)]
    return [speaker for row in zip_longest(*by_person) for speaker in row if speaker][: source.speakers]


@cache
def _read(format: str, path: Path) -> list[Speaker]:
    return _READERS[format](path)
