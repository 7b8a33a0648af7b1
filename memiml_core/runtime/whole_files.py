"""Writes a file so that it appears only when it is whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file, readable by its owner alone, that takes the place of `path` if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".memiml-") as folder:
        partial = Path(folder, path.name)
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
