"""Public sets of typed chats between two people, in their original formats."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Dialogue
from memiml_training.datasets.dialogues.speakers import Speaker, dialogue_of, divided, in_order
from memiml_training.datasets.labelled import Split, read_lines

Conversations = dict[str, list[Dialogue | None]]

_SESSION = 12
"""Messages in each part of a conversation that is divided."""
_REALTALK_WORDS = 3000
_BUTTONS = {"Submit-Deal", "Accept-Deal", "Reject-Deal", "Walk-Away"}


def json_files(folder: Path, pattern: str) -> Iterator[tuple[Path, Any]]:
    if not (paths := sorted(folder.glob(pattern))):
        raise InvalidInputError(f"{folder} has no {pattern}. docs/training.md says where to get each data set.")
    return ((path, json.loads(path.read_bytes())) for path in paths)


def read_cmu_dog(folder: Path) -> list[Speaker]:
    """Chats about films (Zhou, Prabhumoye and Black 2018)."""
    found: Conversations = defaultdict(list)
    for chat in sorted({path.name: chat for path, chat in json_files(folder, "*/*.json")}.values(), key=_date):
        for user in ("user1", "user2"):
            if name := chat.get(f"{user}_id"):
                found[name].append(dialogue_of((turn["uid"] == user, turn["text"]) for turn in chat["history"]))
    return divided(found)


def read_persuasion(folder: Path) -> list[Speaker]:
    """One person asks another to give to a charity (Wang et al. 2019)."""
    chats = defaultdict(list)
    with (folder / "full_dialog.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            chats[row["B2"]].append((row["B4"], row["Unit"]))
    found: Conversations = defaultdict(list)
    for row in csv.DictReader(read_lines(folder / "full_info.csv")):
        turns = ((role == row["B4"], text) for role, text in chats[row["B2"]])
        found[f"{row['B3']}/{row['B4']}"].append(dialogue_of(turns))
    return divided(found)


def read_diplomacy(folder: Path) -> list[Speaker]:
    """Players' private messages (Peskov et al. 2020). A game and a country make a speaker."""
    found: Conversations = defaultdict(list)
    for line in (line for split in ("train", "validation", "test") for line in read_lines(folder / f"{split}.jsonl")):
        pair = json.loads(line)
        for player in pair["players"]:
            turns = [(who == player, text) for who, text in zip(pair["speakers"], pair["messages"], strict=True)]
            found[f"{pair['game_id']}/{player}"] += _sessions(turns, _SESSION)
    return divided(found)


def read_casino(folder: Path) -> list[Speaker]:
    """Campers share out supplies (Chawla et al. 2021). Each has one chat, whose start serves as their past."""
    found: Conversations = {}
    for chat in (chat for _, chats in json_files(folder, "casino_*.json") for chat in chats):
        for agent in ("mturk_agent_1", "mturk_agent_2"):
            turns = [(turn["id"] == agent, turn["text"]) for turn in chat["chat_logs"] if turn["text"] not in _BUTTONS]
            found[f"{chat['dialogue_id']}/{agent}"] = _sessions(turns, (len(turns) + 1) // 2)
    return divided(found)


def read_topical_chat(folder: Path) -> list[Speaker]:
    """Chats about articles (Gopalakrishnan et al. 2019). Each speaker has one, whose start serves as their past."""
    found: Conversations = {}
    for name, chat in (entry for _, chats in json_files(folder, "*.json") for entry in chats.items()):
        for agent in ("agent_1", "agent_2"):
            turns = [(turn["agent"] == agent, turn["message"]) for turn in chat["content"]]
            found[f"{name}/{agent}"] = _sessions(turns, (len(turns) + 1) // 2)
    return divided(found)


def read_realtalk(folder: Path, split: Split) -> list[Speaker]:
    """Three weeks of real messaging (Lee et al. 2025): chats 1 to 4 to tune on, and 5 to 7 to report.

    Each side is taught the first sessions, up to about 3,000 words, and predicts the rest.
    """
    speakers = []
    for path, chat in json_files(folder, "Chat_[1-4]_*.json" if split == "valid" else "Chat_[5-7]_*.json"):
        sessions = [turns for key, turns in chat.items() if re.fullmatch(r"session_\d+", key)]
        taught = words = 0
        while words < _REALTALK_WORDS and taught < len(sessions) - 1:
            words += sum(len(turn["clean_text"].split()) for turn in sessions[taught])
            taught += 1
        for name in chat["name"].values():
            dialogues = [dialogue_of((t["speaker"] == name, t["clean_text"]) for t in turns) for turns in sessions]
            past, new = ([d for d in part if d] for part in (dialogues[:taught], dialogues[taught:]))
            speakers.append(Speaker(f"{path.stem}/{name}", in_order(past), new))
    return speakers


def _sessions(turns: list[tuple[bool, str]], length: int) -> list[Dialogue | None]:
    return [dialogue_of(turns[start : start + length]) for start in range(0, len(turns), max(1, length))]


def _date(chat: Any) -> str:
    return str(chat["date"])
