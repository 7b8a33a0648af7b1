"""Writes a file whole, and never in place of somebody's work."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from memiml_core.runtime.whole_files import replacing as replacing
from memiml_core.types.errors import InvalidInputError


@contextmanager
def replacing_unedited(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    """`replacing`, for a path that `check_replaceable` accepts. It looks last, as an edit may come during the block."""
    with replacing(path) as file:
        yield file
        check_replaceable(path, overwrite)
    with suppress(OSError):  # With no receipt, the next run asks for --overwrite.
        (receipt := _receipt(path)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        receipt.write_bytes(_digest(path))


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Without `overwrite`, only an empty file may go, or one that is still exactly as it was written here."""
    if not path.parent.is_dir():
        raise InvalidInputError(f"{path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder.")
    if overwrite or not path.exists() or not path.stat().st_size:
        return
    with suppress(OSError):
        if _receipt(path).read_bytes() == _digest(path):
            return
    raise InvalidInputError(
        f"{path} exists, and has been edited or was not written by this command. Choose another name, or give "
        "--overwrite."
    )


def _receipt(path: Path) -> Path:
    """Where the digest of what was last written to a path is kept."""
    return user_cache_path("memiml") / "written-1" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
