"""What a user can say about a file, and what reading it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import Field

from memiml_core.types.config import Frozen
from memiml_core.types.examples import Kind

if TYPE_CHECKING:
    from memiml_app.files.chats.dialogues import Said

DateOrder = Literal["dmy", "mdy", "ymd"]
Found = tuple[str, dict[str, Any]]
"""Where an example stands in the file, and its fields."""

_ENCODINGS = r"^(?i:utf|cp|iso|windows|latin|mac|koi|gb|big|euc|shift|ascii)[A-Za-z0-9_-]{0,20}$"


class ReadOptions(Frozen):
    """How to read a file, where it does not say so itself."""

    text_column: str | None = None
    label_column: str | None = None
    id_column: str | None = Field(default=None, description="Its values become the examples' ids.")
    label_separator: str | None = Field(default=None, min_length=1, description="Splits a cell into several labels.")
    multi_label: bool | None = Field(default=None, description="Whether a text may have several labels.")
    label_names: str | None = Field(default=None, description="Names for the labels 0, 1, 2..., joined by commas.")
    skip_unlabelled: bool = False
    unlabelled: bool = Field(default=False, description="The file is a pile of texts, to be taught with no label.")
    aspect_column: str | None = Field(default=None, description="It says what in the text each label concerns.")
    description_column: str | None = Field(default=None, description="It describes the row's label, and declares it.")
    me: str | None = Field(default=None, description="In a chat log, the speaker whose voice to learn.")
    speaker_column: str | None = None
    conversation_column: str | None = None
    time_column: str | None = None
    reply_column: str | None = Field(default=None, description="In a sheet of questions, the column of answers.")
    date_order: DateOrder | None = Field(default=None, description="How to read a date such as 01/02/2024.")
    newest_first: bool | None = Field(default=None, description="Whether a log with no dates starts with its latest.")
    header: bool | None = Field(default=None, description="Whether the first row names the columns.")
    sheet: str | None = None
    encoding: str | None = Field(default=None, pattern=_ENCODINGS)


class Reading(NamedTuple):
    """What is known before a file is read, and the notes that are made on the way."""

    how: ReadOptions
    known_labels: dict[str, int]
    kind: Kind | None
    notes: list[str]


@dataclass
class Findings:
    """What reading found out about a file, for a form to show. It is filled in on the way, so an error leaves some."""

    encoding: str | None = None
    sheets: list[str] = field(default_factory=list)
    sheet: str | None = None
    header: list[str] = field(default_factory=list)
    has_header: bool | None = None
    """None where the format names its fields, or is no table."""
    first_rows: Sequence[Sequence[str]] = ()
    columns: dict[str, int] = field(default_factory=dict)
    """The columns that were used, counted from 0, by the option that names each."""
    said: list["Said"] = field(default_factory=list)
    """A chat's messages, whoever said them."""

    def use_columns(self, **columns: int | None) -> None:
        self.columns |= {option: at for option, at in columns.items() if at is not None}
