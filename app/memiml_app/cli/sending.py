"""Sends many examples in requests of a modest size, and says where it stopped if it has to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from memiml_app.cli.terminal import note
from memiml_core.types.errors import MemimlError

T = TypeVar("T")

_BATCH_BYTES = 4 * 2**20


def batches(items: Iterable[T], most: int, size: Callable[[T], int]) -> Iterator[Sequence[T]]:
    batch: list[T] = []
    room = _BATCH_BYTES
    for item in items:
        batch.append(item)
        room -= size(item)
        if len(batch) == most or room <= 0:
            yield batch
            batch, room = [], _BATCH_BYTES
    if batch:
        yield batch


@contextmanager
def resumable(so_far: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except (MemimlError, KeyboardInterrupt):
        note(f"Interrupted after {so_far()}. It is safe to run the same command again: nothing is added twice.")
        raise
