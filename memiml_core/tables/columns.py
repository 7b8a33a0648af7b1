"""Finds a table's columns by their usual names, and shows a cell as text."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from unicodedata import normalize


class Column(NamedTuple):
    option: str
    """The reading option that names it."""
    usual: tuple[str, ...]
    """Its usual names, in ranks of `|`-separated ones. Two columns of one rank are ambiguous."""
    named: str | None = None

    def find(self, header: Sequence[str]) -> list[int]:
        if self.named and (exact := [n for n, name in enumerate(header) if name == self.named]):
            return exact
        return self._best([folded(name) for name in header])

    def find_by_last_word(self, header: Sequence[str]) -> list[int]:
        """Finds "News Headline" and "airline_sentiment", but not "tweet_id"."""
        headings = (re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)) for name in header)
        return self._best([folded(words[-1]) if 0 < len(words) <= 3 else "" for words in headings])

    def _best(self, names: Sequence[str]) -> list[int]:
        for rank in [[folded(self.named)]] if self.named else (rank.split("|") for rank in self.usual):
            if found := [number for number, name in enumerate(names) if name in rank]:
                return found
        return []


TEXT = Column(
    "text_column",
    (
        "text",
        "review|reviewtext|reviewbody|comment|message|sentence|content|body|utterance|feedback|tweet|query",
        "description|question|input|headline",
        "texts|reviews|comments|sentences|tweets|commenttext|tweettext|messagetext|msg|phrase",
    ),
)
LABEL = Column(
    "label_column",
    ("label|labels", "sentiment|category|class|intent", "tag|tags|topic", "rating|stars", "categories|topics|cats"),
)
ASPECT = Column("aspect_column", ("aspect", "aspectcategory|aspectterm"))
DESCRIPTION = Column("description_column", ("labeldescription|labeldefinition", "definition|meaning", "description"))
UNLABELLED = Column("text_column", ("unlabelled|unlabeled",))


def folded(name: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKC", name).casefold()) or name


def plain(cell: Any) -> Any:
    """A value of numpy or pandas as one of Python's. Every kind of missing value becomes None."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    is_missing = cell != cell if isinstance(cell, float) else type(cell).__name__ in ("NAType", "NaTType")
    return None if is_missing else cell


def as_text(cell: Any) -> str:
    """A cell as a spreadsheet shows it."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell := plain(cell), float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell).strip()
