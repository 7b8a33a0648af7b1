"""The layouts of fastText, Rasa and Label Studio, and a folder for each label. Each becomes records with a `label`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import yaml

from memiml_app.files.sources import TOO_LARGE, Source, TextFile, naming
from memiml_core.types.errors import InvalidInputError

Record = tuple[str, dict[str, Any]]

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?: ?,)?")
_RASA_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\{[^\[\]]*\}\])")
_LONGEST_UPLOADED_YAML = 2**20
"""PyYAML's parser is written in Python, and would hold a thread for minutes on the largest upload."""


def is_fasttext(text: TextFile) -> bool:
    return bool(_FASTTEXT_LABEL.search(next((line for line in text.lines() if line.strip()), "")))


def fasttext_records(text: TextFile) -> Iterator[Record]:
    for number, line in enumerate(text.lines(), start=1):
        if line.strip():
            yield f"line {number}", {"text": _FASTTEXT_LABEL.sub("", line), "label": _FASTTEXT_LABEL.findall(line)}


def rasa_records(text: TextFile) -> Iterator[Record]:
    """Each intent's examples, with the marks around entities removed."""
    if len(content := text.read()) > _LONGEST_UPLOADED_YAML and text.source.limits:
        raise InvalidInputError(TOO_LARGE)
    try:
        if "*" in content and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(content, yaml.BaseLoader)):
            raise InvalidInputError("It uses YAML's aliases. Write the examples out.")
        document = yaml.load(content, yaml.BaseLoader)  # This loader makes only strings, so `yes` stays an intent.
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InvalidInputError(f"{f'line {mark.line + 1}: ' if mark else ''}not valid YAML.") from None
    if not (isinstance(document, dict) and isinstance(document.get("nlu"), list)):
        raise InvalidInputError("It has no list `nlu`. Of YAML files, only Rasa's training data is read.")
    for entry in document["nlu"]:
        if isinstance(entry, dict) and "intent" in entry:
            examples = entry.get("examples", "")
            if isinstance(examples, str):
                examples = [line.strip()[1:] for line in examples.splitlines() if line.strip().startswith("-")]
            for number, example in enumerate(examples, start=1):
                said = example.get("text") if isinstance(example, dict) else example
                said = _RASA_ENTITY.sub(r"\1", said) if isinstance(said, str) else said
                yield f"example {number} of {str(entry['intent'])[:40]!r}", {"text": said, "label": entry["intent"]}


def is_label_studio(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("data"), dict) and "annotations" in record


def label_studio_record(place: str, task: Any) -> Record:
    """The task's data, and a field for each question that its annotators answered. A lone question is `label`."""
    try:
        annotations = [entry for entry in task.get("annotations") or () if not entry.get("was_cancelled")]
        annotations = [entry for entry in annotations if entry.get("ground_truth")] or annotations
        answers: dict[str, list[str]] = {}
        for result in (result for entry in annotations for result in entry.get("result", ())):
            choices, question = result.get("value", {}).get("choices"), str(result.get("from_name", "label"))
            if choices and set(answers.setdefault(question, choices)) != set(choices):
                raise InvalidInputError(f"{place}: its annotations disagree. Mark one as the ground truth.")
        if len(answers) > 1:
            return place, dict(task["data"]) | answers
        data = {name: value for name, value in task["data"].items() if name.lower() not in ("label", "labels")}
        return place, data | answers | {"label": next(iter(answers.values()), None)}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InvalidInputError(f"{place}: it is not as Label Studio exports a task.") from None


def folder_records(members: Sequence[Source], encoding: str | None) -> Iterator[Record]:
    """Each file is one text, and the name of its folder is the label."""
    for member in members:
        with naming(member):
            text = TextFile(member, encoding).read()
        yield member.name, {"text": text, "label": PurePosixPath(member.name).parent.name}
