"""Progress bars and log lines, on standard error."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")

console = Console(stderr=True, log_path=False, markup=False, soft_wrap=True)


def track(items: Sequence[T], description: str, done: int = 0) -> Iterator[T]:
    """Yields the items under a progress bar that starts at `done`."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(description, total=done + len(items), completed=done)
        for item in items:
            yield item
            progress.advance(bar)
