"""Requests whose intents come with descriptions: NLU++ (multi-label) and the Schema-Guided Dialogues."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from memiml_training.datasets.labelled import Splits, Task, read_lines

Tagged = tuple[str, tuple[str, ...]]
"""A text and all of its labels."""


def nlupp_rows(folder: Path, domain: str, folds: Iterable[int]) -> list[Tagged]:
    records = (record for fold in folds for record in _json(folder / domain / f"fold{fold}.json"))
    return list({record["text"]: tuple(sorted(record.get("intents", ()))) for record in records}.items())


def read_nlupp_hotels(folder: Path) -> Splits:
    rows = nlupp_rows(folder, "hotels", range(20))
    task = Task.from_rows("hotels", [(text, label) for text, labels in rows for label in labels])
    intents = _json(folder / "ontology.json")["intents"]
    return Splits([Task(task.name, task.texts, {label: intents[label]["description"] for label in task.texts})], [])


def read_sgd_intents(folder: Path) -> Splits:
    """The turns in which a user states an intent."""

    def task(split: str) -> Task:
        turns = (
            t for path in sorted((folder / split).glob("dialogues_*.json")) for d in _json(path) for t in d["turns"]
        )
        rows = [
            (turn["utterance"], action["values"][0])
            for turn in turns
            for action in turn["frames"][0]["actions"]
            if action["act"] == "INFORM_INTENT" and len(turn["frames"]) == 1
        ]
        intents = (intent for service in _json(folder / split / "schema.json") for intent in service["intents"])
        return Task(
            "sgd", Task.from_rows("", rows).texts, {intent["name"]: intent["description"] for intent in intents}
        )

    return Splits([task("train")], [task("dev")])


def _json(path: Path) -> Any:
    return json.loads("\n".join(read_lines(path)))
