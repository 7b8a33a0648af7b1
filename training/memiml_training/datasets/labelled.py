"""What every classification reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from memiml_core.types.errors import InvalidInputError

Row = tuple[str, str]
"""A text and its label."""

Split = Literal["valid", "test"]
"""Tune on `valid`; report `test`."""


@dataclass(frozen=True)
class Task:
    """The texts of one domain, by label. In a multi-label task a text is listed under each of its labels."""

    name: str
    texts: dict[str, list[str]]
    descriptions: dict[str, str] = field(default_factory=dict)
    """What some of the labels mean."""

    @classmethod
    def from_rows(cls, name: str, rows: Iterable[Row]) -> "Task":
        texts: dict[str, list[str]] = {}
        for text, label in dict.fromkeys(rows):
            texts.setdefault(label, []).append(text)
        return cls(name, dict(sorted(texts.items())))

    def shortened(self, words: int) -> "Task":
        rows = [(" ".join(text.split()[:words]), label) for label, texts in self.texts.items() for text in texts]
        return Task.from_rows(self.name, rows)

    def __len__(self) -> int:
        return sum(map(len, self.texts.values()))


@dataclass(frozen=True)
class Splits:
    train: list[Task]
    valid: list[Task]


@dataclass(frozen=True)
class BenchmarkTask:
    """A fixed support set and the texts to label from it."""

    name: str
    support: list[Row]
    queries: list[Row]
    pile: list[str] = field(default_factory=list)
    """Unlabelled texts that the task is also given."""


def read_lines(path: Path, encoding: str = "utf-8-sig") -> list[str]:
    """The non-blank lines of a data file."""
    try:
        return [line for line in path.read_text(encoding=encoding).split("\n") if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInputError(
            f"Cannot read {path}: {error}. docs/training.md says where to get each data set."
        ) from error
