"""Public sets in which one side helps the other, in their original formats."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Literal

from memiml_core.types.examples import Dialogue
from memiml_training.datasets.dialogues.chats import Conversations, json_files
from memiml_training.datasets.dialogues.speakers import Speaker, dialogue_of, divided, in_order

_REPORTED = ("RockstarSupport", "Google", "AppleSupport", "AdobeCare", "DropboxSupport")
_TAUGHT, _FOLDS = 30, 4
_SGD_CONVERSATIONS = 9
"""How many of a service's conversations make one speaker."""
_IRC_LINE = re.compile(r"\[\d\d:\d\d\] <([^>]+)> (.+)")


def read_customer_care(folder: Path, split: Literal["train", "valid", "test"]) -> list[Speaker]:
    """Companies' replies on Twitter (Ganhotra et al. 2020).

    Five companies are only reported on: each is taught 30 of its `dev` conversations, and predicts all its others.
    The others are small, so each of their conversations is predicted in turn from most of the rest.
    """
    files: dict[str, dict[str, list[Dialogue]]] = {}
    for path, chats in json_files(folder, "*.json"):
        companies = files[path.stem] = defaultdict(list)
        for chat in chats:
            turns = [("agent" in turn, turn["message"]) for turn in chat["dialogContent"]]
            if dialogue := dialogue_of([*turns, (True, chat["agentURL"]["url_utterance"])]):
                companies[chat["dialogHeader"]["company"]].append(dialogue)
    dev, test = files["dev"], files["test"]
    if split == "test":
        return [
            Speaker(name, in_order(dev[name][:_TAUGHT]), test[name] + dev[name][_TAUGHT:])
            for name in _REPORTED
            if test[name]
        ]
    speakers = []
    for name in sorted((dev.keys() | test.keys()) - set(_REPORTED)):
        dialogues = dev[name] + test[name]
        for fold in range(min(_FOLDS, len(dialogues))):
            past = [dialogue for number, dialogue in enumerate(dialogues) if number % _FOLDS != fold]
            speakers.append(Speaker(name, in_order(past[:_TAUGHT]), dialogues[fold::_FOLDS]))
    return speakers


def read_sgd(folder: Path) -> list[Speaker]:
    """Bookings and enquiries (Rastogi et al. 2020). The voice is the service's."""
    found: Conversations = defaultdict(list)
    counts: dict[str, int] = defaultdict(int)
    for chat in (chat for _, chats in json_files(folder, "*/dialogues_*.json") for chat in chats):
        service = "+".join(chat["services"])
        turns = ((turn["speaker"] == "SYSTEM", turn["utterance"]) for turn in chat["turns"])
        found[f"{service}/{counts[service] // _SGD_CONVERSATIONS}"].append(dialogue_of(turns))
        counts[service] += 1
    return divided(found)


def read_ubuntu_irc(folder: Path) -> list[Speaker]:
    """Help in a chat room (Kummerfeld et al. 2019): each line with the one that it answered, and no one's nick."""
    found: Conversations = defaultdict(list)
    for path in sorted(folder.glob("*/*.annotation.txt")):
        log = path.with_name(path.name.replace("annotation", "ascii")).read_text(encoding="utf-8").split("\n")
        lines = [_IRC_LINE.fullmatch(line) for line in log]
        nicks = {line[1].lower() for line in lines if line}
        for link in path.read_text(encoding="utf-8").splitlines():
            asked, answer = (lines[number] for number in sorted(map(int, link.split()[:2])))
            if asked and answer and asked[1] != answer[1]:
                turns = [(False, _without(nicks, asked[2])), (True, _without(nicks, answer[2]))]
                found[answer[1]].append(dialogue_of(turns) if turns[0][1] else None)
    return divided({nick: dialogues for nick, dialogues in found.items() if len(dialogues) >= 9})


def _without(nicks: set[str], text: str) -> str:
    return " ".join(word for word in text.split() if word.lower().strip(":,.;!?@") not in nicks)
