"""Model work as generators, so that one definition serves a script and a shared scheduler.

A job yields a `Call` wherever it needs a forward pass, and is sent the results. Whoever drives it may
merge its calls with other jobs', or pause it in between. Yielding `None` only offers a pause.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")


@dataclass(frozen=True)
class Call:
    """A function with one result for each item, whatever the other items are."""

    function: Callable[[Sequence[Any]], Sequence[Any]]
    items: Sequence[Any]
    cost: int
    """For whoever sizes batches. The unit is one token through the key network."""


Steps = Generator[Call | None, Any, T]


def call(function: Callable[[Sequence[Item]], Sequence[T]], items: Sequence[Item], cost: int) -> Steps[list[T]]:
    return list((yield Call(function, items, cost)))


def merge(calls: Sequence[Call]) -> Call:
    """One call that does the work of several to the same function."""
    return Call(calls[0].function, [item for c in calls for item in c.items], sum(c.cost for c in calls))


def share_out(calls: Sequence[Call], results: Sequence[Any]) -> list[list[Any]]:
    """A merged call's results, as a list for each of the calls that it merged."""
    remaining = iter(results)
    return [list(islice(remaining, len(c.items))) for c in calls]


def gather(jobs: Iterable[Steps[T]], width: int, cost: int) -> Steps[list[T]]:
    """Runs up to `width` jobs side by side, merging their calls into ones of about this `cost`."""
    queue = enumerate(jobs)
    done: dict[int, T] = {}
    waiting: dict[int, tuple[Steps[T], Call]] = {}

    def advance(number: int, job: Steps[T], results: Any) -> Steps[None]:
        try:
            while (wanted := job.send(results)) is None:
                results = yield None
            waiting[number] = job, wanted
        except StopIteration as stop:
            done[number] = stop.value

    while True:
        while len(waiting) < width and (entry := next(queue, None)):
            yield from advance(*entry, None)
        if not waiting:
            return [done[number] for number in range(len(done))]
        numbers = list(waiting)
        batch = [numbers[i] for i in choose_batch([wanted for _, wanted in waiting.values()], cost)]
        started, calls = zip(*(waiting.pop(number) for number in batch), strict=True)
        results = yield merge(calls)
        for number, job, share in zip(batch, started, share_out(calls, results), strict=True):
            yield from advance(number, job, share)


def in_parts(job: Steps[T], limit: Callable[[], int]) -> Steps[T]:
    """The same job, with each call that costs more than the present `limit` made in several."""
    results: Any = None
    while True:
        try:
            wanted = job.send(results)
        except StopIteration as stop:
            value: T = stop.value
            return value
        if wanted is None or wanted.cost <= limit():
            results = yield wanted
            continue
        size, results = max(1, len(wanted.items) * limit() // wanted.cost), []
        for start in range(0, len(wanted.items), size):
            items = wanted.items[start : start + size]
            results += yield Call(wanted.function, items, wanted.cost * len(items) // len(wanted.items))


def choose_batch(calls: Sequence[Call], cost: int) -> list[int]:
    """The first call, and the later ones to its function that fit with it in this `cost`."""
    chosen, total = [0], calls[0].cost
    for index, other in enumerate(calls[1:], start=1):
        if other.function == calls[0].function and total + other.cost <= cost:
            chosen.append(index)
            total += other.cost
    return chosen


def run(job: Steps[T], around_calls: Callable[[], AbstractContextManager[object]] = nullcontext) -> T:
    """Drives a job to its end on this thread."""
    results = None
    while True:
        try:
            wanted = job.send(results)
        except StopIteration as stop:
            value: T = stop.value
            return value
        with around_calls():
            results = wanted and wanted.function(wanted.items)


def in_batches(items: Iterable[T], size: Callable[[T], int], room: int, most: int | None = None) -> Iterator[list[T]]:
    """Runs of at most `most` items whose sizes add up to at most `room`. A larger item is a run by itself."""
    batch, left = list[T](), room
    for item in items:
        needed = size(item)
        if batch and (needed > left or len(batch) == most):
            yield batch
            batch, left = [], room
        batch.append(item)
        left -= needed
    if batch:
        yield batch


def collect(items: Iterable[T]) -> Steps[list[T]]:
    """The items as a list, offering a pause after each."""
    collected = []
    for item in items:
        collected.append(item)
        yield None
    return collected
