"""The model-written voices that ship with the trainer. docs/training.md describes their format."""

import re
from pathlib import Path

from memiml_core.dialogue.prompt.exchanges import squeeze
from memiml_core.dialogue.prompt.privacy import KINDS, Detail
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Dialogue, Fact
from memiml_training.datasets.dialogues.speakers import Speaker, dialogue_of, in_order

VOICES = Path(__file__).parents[1] / "voices"
_MARKED = re.compile(rf"\{{({'|'.join(KINDS)}):([^{{}}]+)\}}")


def read_written(source: Path) -> list[Speaker]:
    """The voices in one file, or in all of a folder's."""
    blocks = [
        block
        for path in ([source] if source.is_file() else sorted(source.glob("*.txt")))
        for block in re.split(r"(?m)^== ", path.read_text(encoding="utf-8"))[1:]
    ]
    if not blocks:
        raise InvalidInputError(f"{source} has no .txt file of voices.")
    return [speaker for speaker in map(_speaker, blocks) if speaker.new]


def unmarked(marked: str) -> tuple[str, list[Detail]]:
    """A line without its `{kind:text}` marks, and the details that they marked."""
    text, details, done = "", [], 0
    for match in _MARKED.finditer(marked):
        text += marked[done : match.start()]
        details.append(Detail(len(text), len(text) + len(match[2]), KINDS.index(match[1])))
        text, done = text + match[2], match.end()
    return text + marked[done:], details


def _speaker(block: str) -> Speaker:
    name, *items = re.split(r"(?m)^(?=[-?])", block)
    past: list[Dialogue | Fact] = []
    new: list[Dialogue] = []
    topics, details = dict[str, frozenset[str]](), dict[str, list[Detail]]()
    for item in items:
        heading, *lines = item.strip().splitlines()
        turns = []
        for line in filter(str.strip, lines):
            if line[:2] not in ("A:", "B:", "F:"):
                raise InvalidInputError(f"The voice {name.strip()!r} has a line that starts with none of A:, B:, F:.")
            text, details[text] = unmarked(squeeze(line[2:]))
            turns.append((line[0], text))
        examples: list[Dialogue | Fact] = [Fact(fact=text) for who, text in turns if who == "F"]
        if dialogue := dialogue_of((who == "B", text) for who, text in turns if who != "F"):
            examples.append(dialogue)
        topics |= {example.digest: frozenset(heading[1:].split()) for example in examples}
        if heading[0] == "-":
            past += examples
        elif dialogue:
            new.append(dialogue)
    return Speaker(name.strip(), in_order(past), new, topics=topics, details=details)
