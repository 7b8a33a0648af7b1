"""Persona-Chat (Zhang et al. 2018) in ParlAI's text format."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Literal

from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Dialogue, Message
from memiml_training.datasets.labelled import read_lines

Half = Literal["tune", "report"]
_OWN_PERSONA, _PARTNER_PERSONA, _SILENCE = "your persona:", "partner's persona:", "__SILENCE__"


@dataclass
class Persona:
    """One task: a speaker's description, and their conversations."""

    facts: list[str] = field(default_factory=list)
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
        persona.facts = list(dict.fromkeys(persona.facts + facts))
        persona.descriptions.append(facts)
        persona.dialogues.append(Dialogue(messages=tuple(messages)))
    return [persona for persona in personas.values() if len(persona.dialogues) >= 2]


def valid_half(folder: Path, half: Half) -> list[Persona]:
    """Every other valid persona: one half to tune on, the other to report."""
    return read_personas(folder, "valid")[half == "report" :: 2]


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
