"""Persona-Chat (Zhang et al. 2018) in ParlAI's text format."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Dialogue, Fact, Message
from memiml_training.datasets.dialogues.speakers import Speaker, in_order
from memiml_training.datasets.labelled import Split, read_lines

_MOST_TAUGHT = 6
_OWN_PERSONA, _PARTNER_PERSONA, _SILENCE = "your persona:", "partner's persona:", "__SILENCE__"


@dataclass
class Persona:
    """A speaker's conversations."""

    dialogues: list[Dialogue] = field(default_factory=list)
    descriptions: list[list[str]] = field(default_factory=list)
    """The facts that the speaker was given for each dialogue."""


def read_personas(folder: Path, split: str) -> list[Persona]:
    """The split's speakers that have at least two conversations.

    The file names no speakers, and rewords their descriptions. Conversations whose descriptions share two
    sentences belong to one.
    """
    paths = sorted(folder.glob(f"{split}_self_original*.txt"))
    if not paths:
        raise InvalidInputError(
            f"{folder} has no {split}_self_original*.txt. docs/training.md says where to get Persona-Chat."
        )
    episodes = _episodes(paths[-1])
    owner = list(range(len(episodes)))

    def root(episode: int) -> int:
        while owner[episode] != episode:
            episode = owner[episode]
        return episode

    first_with: dict[tuple[str, str], int] = {}
    for number, (facts, _) in enumerate(episodes):
        for pair in combinations(sorted(facts), 2):
            owner[root(number)] = root(first_with.setdefault(pair, number))
    personas: dict[int, Persona] = defaultdict(Persona)
    for number, (facts, messages) in enumerate(episodes):
        persona = personas[root(number)]
        persona.descriptions.append(facts)
        persona.dialogues.append(Dialogue(messages=tuple(messages)))
    return [persona for persona in personas.values() if len(persona.dialogues) >= 2]


def training_speakers(folder: Path) -> list[Speaker]:
    """Each of a persona's conversations in turn, from the others. One in three is also given its description."""
    speakers: list[Speaker] = []
    for number, persona in enumerate(read_personas(folder, "train")):
        for left_out in range(len(persona.dialogues)):
            speaker = _leaving_out(f"persona {number}", persona, left_out, _MOST_TAUGHT)
            if len(speakers) % 3 == 0:
                facts = [Fact(fact=fact) for fact in speaker.description]
                speaker = replace(speaker, past=in_order([*facts, *speaker.past[: len(speakers) % 4]]))
            speakers.append(speaker)
    return speakers


def held_out_speakers(folder: Path, split: Split, dialogues: int | None = None) -> list[Speaker]:
    """Every other valid persona: one half to tune on, the other to report. No description is taught."""
    return [
        _leaving_out(f"valid persona {number}", persona, left_out)
        for number, persona in enumerate(read_personas(folder, "valid")[split == "test" :: 2])
        for left_out in range(len(persona.dialogues))[:dialogues]
    ]


def _leaving_out(name: str, persona: Persona, left_out: int, most: int | None = None) -> Speaker:
    others = persona.dialogues[left_out + 1 :] + persona.dialogues[:left_out]
    return Speaker(name, in_order(others[:most]), [persona.dialogues[left_out]], persona.descriptions[left_out])


def _episodes(path: Path) -> list[tuple[list[str], list[Message]]]:
    episodes: list[tuple[list[str], list[Message]]] = []
    for line in read_lines(path):
        number, _, rest = line.partition(" ")
        if number == "1" or not episodes:
            episodes.append(([], []))
        facts, messages = episodes[-1]
        if rest.startswith(_OWN_PERSONA):
            facts.append(rest.removeprefix(_OWN_PERSONA).strip())
        elif not rest.startswith(_PARTNER_PERSONA):
            partner, reply, *_ = (text.strip() for text in (rest + "\t").split("\t"))
            if partner and partner != _SILENCE:
                messages.append(Message(role="user", content=partner))
            if reply:
                messages.append(Message(role="assistant", content=reply))
    return [(facts, messages) for facts, messages in episodes if any(m.role == "assistant" for m in messages)]
