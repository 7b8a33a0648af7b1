"""A file to read, wherever it lies: on disk, in a request, in a zip archive or in a folder."""

import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from zipfile import BadZipFile, ZipFile

from memiml_app import limits
from memiml_app.files.grids.encodings import Encoding, encoding_of
from memiml_app.files.options import Findings
from memiml_core.tables.remarks import Remark, UnclearError
from memiml_core.types.errors import InvalidInputError

TOO_LARGE = "It has too many rows, columns or sheets to upload. Send it with `memiml teach`."
_ZIP_ERRORS = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, RuntimeError, OSError, ValueError)
"""What `zipfile` raises for damage, an unknown compression or a password."""


class Limits(NamedTuple):
    rows: int
    columns: int
    sheets: int
    unzipped_bytes: int


UPLOAD_LIMITS = Limits(limits.EXAMPLES_PER_TASK, 256, 20, 2 * limits.UPLOAD_BYTES)


@dataclass(frozen=True)
class Source:
    name: str
    open: Callable[[], IO[bytes]]
    limits: Limits | None = None
    folder: Path | None = None
    findings: Findings = field(default_factory=Findings, compare=False, repr=False)
    """An archive shares them with its members."""

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(str(path), partial(_opened, path), folder=path if path.is_dir() else None)

    @property
    def ending(self) -> str:
        return self.name.rpartition(".")[2].lower()

    @property
    def has_members(self) -> bool:
        return bool(self.folder) or self.ending == "zip"

    @contextmanager
    def members(self, endings: tuple[str, ...]) -> Iterator[list["Source"]]:
        """The files of these kinds in a folder or zip archive, named by their paths within it."""

        def is_wanted(name: str) -> bool:
            is_hidden = any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)
            is_file = name[-1:] not in ("", "/")
            return is_file and not is_hidden and PurePosixPath(name).suffix[1:].lower() in endings

        if self.folder:
            paths = {path.relative_to(self.folder).as_posix(): path for path in sorted(self.folder.rglob("*"))}
            yield [Source(n, partial(_opened, path)) for n, path in paths.items() if is_wanted(n) and path.is_file()]
            return
        with self.open() as file:
            try:
                with ZipFile(file) as archive:
                    parts = [part for part in archive.infolist() if is_wanted(part.filename)]
                    self.check_size(rows=len(parts), unzipped_bytes=sum(part.file_size for part in parts))
                    parts.sort(key=lambda part: part.filename)
                    yield [replace(self, name=part.filename, open=partial(archive.open, part)) for part in parts]
            except _ZIP_ERRORS as error:
                raise InvalidInputError(
                    f"It is not a zip archive, or is damaged or has a password ({type(error).__name__})."
                ) from None

    def check_size(self, **sizes: int) -> None:
        """Each keyword is one of `Limits`."""
        if self.limits and any(size > getattr(self.limits, name) for name, size in sizes.items()):
            raise InvalidInputError(TOO_LARGE)


@dataclass(frozen=True)
class TextFile:
    source: Source
    named_encoding: str | None = None

    @cached_property
    def _encoding(self) -> Encoding:
        if self.named_encoding:
            return Encoding(self.named_encoding)
        with self.source.open() as file:
            return encoding_of(file)

    @property
    def encoding(self) -> str:
        return self._encoding.name

    @property
    def notes(self) -> list[str]:
        name, word = self._encoding
        return [Remark(f"Read as {name}, as in {word!r}.", "encoding", "If that is wrong, give {flag}.")] * bool(word)

    def lines(self) -> Iterator[str]:
        """Each with its own line ending."""
        self.source.findings.encoding = self.encoding
        try:
            with self.source.open() as binary, io.TextIOWrapper(binary, self.encoding, newline="") as file:
                yield file.readline().removeprefix("\ufeff")
                yield from file
        except (UnicodeError, LookupError):
            cause = f"It cannot be read as {self.encoding}."
            raise UnclearError(cause, "encoding", "Save it as UTF-8, or give {flag}.") from None

    def read(self) -> str:
        return "".join(self.lines())


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Puts the file's name in front of any complaint about it."""
    try:
        yield
    except InvalidInputError as error:
        error.args = (f"{source.name}: {error}",)
        raise


def _opened(path: Path) -> IO[bytes]:
    return path.open("rb")
