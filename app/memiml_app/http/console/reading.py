"""A file that the page sent, and what is said of it in the page's words."""

import asyncio
import io
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from pydantic import Field

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_app.files.options import Findings, ReadOptions
from memiml_app.files.sources import TOO_LARGE, UPLOAD_LIMITS, Source
from memiml_app.service.assembly import Service
from memiml_app.store.base import TaskRef
from memiml_core.tables.remarks import Remark, UnclearError
from memiml_core.types.config import Frozen
from memiml_core.types.errors import InvalidInputError

T = TypeVar("T")

_FIRST_ROWS, _CELL_LENGTH, _MOST_SPEAKERS = 4, 200, 200
_TOO_LARGE = (
    f"It is too large: a file can have {UPLOAD_LIMITS.rows:,} rows, {UPLOAD_LIMITS.columns} columns and "
    f"{UPLOAD_LIMITS.sheets} sheets. Split it into smaller files."
)


class FileQuery(ReadOptions):
    name: str = Field(max_length=255)


class Note(Frozen):
    cause: str
    option: str = ""
    """The reading option that settles it, if one does."""

    @classmethod
    def of(cls, note: str) -> "Note":
        cause, option = (note.cause, note.option) if isinstance(note, Remark) else (note, "")
        return cls(cause=cause[:1].upper() + cause[1:], option=option)

    @classmethod
    def of_error(cls, error: InvalidInputError, source: Source) -> "Note":
        if isinstance(error, UnclearError):
            return cls.of(error.remark)
        return cls.of(str(error).removeprefix(f"{source.name}: ").replace(TOO_LARGE, _TOO_LARGE))


class Found(Frozen):
    encoding: str | None
    sheets: list[str]
    sheet: str | None
    header: list[str]
    has_header: bool | None
    first_rows: list[list[str]]
    columns: dict[str, int]
    speakers: list[tuple[str, int]]

    @classmethod
    def of(cls, findings: Findings) -> "Found":
        width = UPLOAD_LIMITS.columns
        rows = [row for row in findings.first_rows if any(row)][:_FIRST_ROWS]
        return cls(
            **{name: getattr(findings, name) for name in ("encoding", "sheets", "sheet", "has_header", "columns")},
            header=[heading[:_CELL_LENGTH] for heading in findings.header[:width]],
            first_rows=[[cell[:_CELL_LENGTH] for cell in row[:width]] for row in rows],
            speakers=Counter(said.speaker for said in findings.said).most_common(_MOST_SPEAKERS),
        )


async def sent_file(request: Request, name: str) -> Source:
    if len(content := await request.body()) > limits.UPLOAD_BYTES:
        raise TooLargeError(f"The file is over {limits.UPLOAD_BYTES // 2**20} MiB. Split it into smaller files.")
    return Source(name, lambda: io.BytesIO(content), UPLOAD_LIMITS)


async def on_a_thread(app: Service, ref: TaskRef, work: Callable[[], T]) -> T:
    """A tenant's files are worked on one at a time, or they could take every thread."""
    async with app.teaching.turn(TaskRef(ref.tenant, "")):
        return await asyncio.to_thread(work)
