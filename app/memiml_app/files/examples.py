"""Turns a file's table into examples, or says which row is wrong and why."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from pydantic import Field

from memiml_app.files import chats
from memiml_app.files.sources import Source
from memiml_app.files.tables import TEXT, Column, Table, as_text, find_table, naming
from memiml_core.types.config import Frozen
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Example, fold_label, support_set

_LABEL = Column("--label-column", ("label|labels", "sentiment|category|class|intent", "tag|tags|topic", "rating|stars"))
_MESSAGES = Column("--text-column", ("messages",))
_FACT = Column("--text-column", ("fact|facts",))
_ENCODINGS = r"^(?i:utf|cp|iso|windows|latin|mac|koi|gb|big|euc|shift|ascii)[A-Za-z0-9_-]{0,20}$"
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!)")

Found = tuple[str, dict[str, Any]]
"""Where an example stands in the file, and its fields."""


class ReadOptions(Frozen):
    """How to read a file, where its own headings do not say."""

    text_column: str | None = None
    label_column: str | None = None
    id_column: str | None = Field(default=None, description="Its values become the examples' ids.")
    label_separator: str | None = Field(default=None, min_length=1, description="Splits a cell into several labels.")
    skip_unlabelled: bool = False
    me: str | None = Field(default=None, description="In a chat log, the speaker whose voice to learn.")
    speaker_column: str | None = None
    conversation_column: str | None = None
    sheet: str | None = None
    encoding: str | None = Field(default=None, pattern=_ENCODINGS)


class FileExamples(NamedTuple):
    examples: list[Example]
    places: list[str]
    notes: list[str]


def read_examples(source: Source, how: ReadOptions, known_labels: Collection[str] = ()) -> FileExamples:
    """Labels take the spelling of `known_labels`, or else their commonest one."""
    with naming(source):
        text = TEXT._replace(named=how.text_column)
        table = find_table(source, [text] if how.text_column else [text, _MESSAGES, _FACT], how.sheet, how.encoding)
        notes: list[str] = []
        found = list(_examples(table, text, how, notes))
        if not found:
            raise InvalidInputError("It has a header but no examples.")
        notes += _merge_spellings([fields for _, fields in found], known_labels)
        places = [place for place, _ in found]
        try:
            examples = support_set(fields for _, fields in found)
        except InvalidInputError as error:
            raise InvalidInputError(with_places(str(error), places)) from None
    first: dict[str, str] = {}
    for place, fields in found:
        first.setdefault(repr(fields.get("id") or fields.get("text") or fields), place)
    if repeats := len(found) - len(examples):
        notes.append(f"Left out {repeats:,} that repeat an earlier example.")
    return FileExamples(examples, list(first.values()), notes)


def with_places(message: str, places: Sequence[str]) -> str:
    """Rewrites `examples[3].text` as, for one, `row 5, text`."""
    return re.sub(r"examples\[(\d+)\](\.(?=\w))?", lambda match: places[int(match[1])] + ", " * bool(match[2]), message)


def _examples(table: Table, text: Column, how: ReadOptions, notes: list[str]) -> Iterator[Found]:
    # Row numbers of two spreadsheets would overwrite each other, so only JSON's `id` is taken unasked.
    id_at = table.column(Column("--id-column", ("id",) * table.grid.is_json, how.id_column))
    speaker = chats.SPEAKER._replace(named=how.speaker_column)
    label = _LABEL._replace(named=how.label_column)
    is_log = bool(how.me or how.speaker_column or (speaker.find(table.header) and not label.find(table.header)))

    def identified(cells: Sequence[Any]) -> dict[str, Any]:
        is_id = id_at is not None and (how.id_column or isinstance(cells[id_at], str))
        return {"id": as_text(cells[id_at])} if is_id and id_at is not None else {}

    messages_at = table.column(_MESSAGES) if table.grid.is_json else None
    fact_at = None if text.find(table.header) and messages_at is None else table.column(_FACT)
    if messages_at is not None or fact_at is not None:
        for place, cells in table.rows():
            if fact_at is not None and (messages_at is None or cells[messages_at] is None):
                yield place, {"fact": as_text(cells[fact_at])} | identified(cells)
            elif messages_at is not None:
                dialogues = chats.from_messages(place, cells[messages_at], how.me, notes)
                yield from ((place, own | (identified(cells) if len(dialogues) == 1 else {})) for own in dialogues)
    elif (text_at := table.column(text)) is None:
        raise InvalidInputError(f"None of the columns {table.names} holds the text. Name it with --text-column.")
    elif is_log:
        conversation = chats.CONVERSATION._replace(named=how.conversation_column)
        yield from chats.from_log(table, text_at, speaker, conversation, how.me, notes)
    elif (label_at := table.column(label)) is None:
        raise InvalidInputError(f"None of the columns {table.names} holds the labels. Name it with --label-column.")
    else:
        notes.append(
            f"Texts are from the column {table.header[text_at]!r}, and labels from {table.header[label_at]!r}."
        )
        skipped = 0
        for place, cells in table.rows():
            if isinstance(cells[text_at], dict | list):
                raise InvalidInputError(f"{place}: the text is a list or an object.")
            if (labels := _labels(place, cells[label_at], table.header[label_at], how)) is None:
                skipped += 1
            else:
                yield place, {"text": as_text(cells[text_at]).replace("\r\n", "\n")} | labels | identified(cells)
        notes += [f"Left out {skipped:,} with no label."] * bool(skipped)


def _labels(place: str, cell: Any, heading: str, how: ReadOptions) -> dict[str, Any] | None:
    label = as_text(cell)
    if isinstance(cell, dict) or _SPREADSHEET_ERROR.fullmatch(label):
        raise InvalidInputError(f"{place}: {label[:40]!r} is no label.")
    if not label and how.skip_unlabelled:
        return None
    if isinstance(cell, list) or how.label_separator:
        parts = cell if isinstance(cell, list) else label.split(how.label_separator)
        return {"labels": [part for part in map(as_text, parts) if part]}
    if not label:
        raise InvalidInputError(f"{place}: it has no label. Fill it in, or leave such rows out with --skip-unlabelled.")
    if heading.lower() in ("labels", "tags") and (mark := re.search(r"[;,|]", label)) and not how.label_column:
        raise InvalidInputError(
            f"{place}: {label[:40]!r} may be one label or several. For several give --label-separator '{mark[0]}', "
            f"and for one --label-column {heading}."
        )
    return {"label": label}


def _merge_spellings(examples: Sequence[dict[str, Any]], known: Collection[str]) -> list[str]:
    counts = Counter(label for fields in examples for label in fields.get("labels", [fields.get("label")]) if label)
    spellings = defaultdict(list)
    for label in [*known, *(label for label, _ in counts.most_common())]:
        spellings[fold_label(label)].append(label)
    merged = {label: spellings[fold_label(label)][0] for label in counts}
    for fields in examples:
        if "label" in fields:
            fields["label"] = merged[fields["label"]]
        elif "labels" in fields:
            fields["labels"] = [merged[label] for label in fields["labels"]]
    notes = [f"Merged the label {old!r} into {new!r}." for old, new in merged.items() if old != new]
    alike: dict[str, str] = {}
    for label in (own[0] for own in spellings.values()):
        if (twin := alike.setdefault(re.sub(r"[\s._!]", "", normalize("NFKC", label).casefold()), label)) != label:
            notes.append(f"The labels {twin!r} and {label!r} look alike, and are kept apart.")
    return notes
