"""Runs all model work on one thread, a step at a time, batching forward passes across requests."""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from memiml_app.errors import BusyError
from memiml_core.steps import Call, Steps, choose_batch, merge, share_out

T = TypeVar("T")

_BATCH_TOKENS = 768
_TURN_SECONDS = 0.005


@dataclass(eq=False)
class _Job:
    steps: Steps[Any]
    load: int
    spent: float
    """Seconds of model time, counted from where the other jobs stood when this one came."""
    wanted: Call | None = None
    outcome: Future[Any] = field(default_factory=Future)


class Scheduler:
    """The job that has had the least time goes next, so a short request is never stuck behind a long one."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="model", daemon=True)
        self._thread.start()

    @property
    def load(self) -> int:
        with self._changed:
            return sum(job.load for job in self._jobs if not job.outcome.done())

    def submit(self, steps: Steps[T], load: int = 1) -> "asyncio.Future[T]":
        """Queues a job that takes `load` places. Cancelling the result frees them at the next step."""
        with self._changed:
            if (taken := self.load) and taken + load > self._capacity:
                raise BusyError("The service is busy. Try again after the seconds in Retry-After.")
            job = _Job(steps, load, min((other.spent for other in self._jobs), default=0.0))
            self._jobs.append(job)
            self._changed.notify()
        return asyncio.wrap_future(job.outcome)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()
        for job in self._jobs:
            job.outcome.cancel()

    def _work(self) -> None:
        while jobs := self._neediest_first():
            self._take_turn(jobs)
            del jobs  # Or the last tasks served would stay in memory while the thread idles.

    def _neediest_first(self) -> list[_Job]:
        with self._changed:
            self._jobs = [job for job in self._jobs if not job.outcome.done()]
            self._changed.wait_for(lambda: self._jobs or self._closed)
            return [] if self._closed else sorted(self._jobs, key=lambda job: job.spent)

    def _take_turn(self, jobs: Sequence[_Job]) -> None:
        started = time.perf_counter()
        if jobs[0].wanted is None:
            served = [jobs[0]]
            self._advance(jobs[0], None)
        else:
            waiting = [(job, job.wanted) for job in jobs if job.wanted]
            batch = [waiting[index] for index in choose_batch([call for _, call in waiting], _BATCH_TOKENS)]
            served = [job for job, _ in batch]
            self._execute(batch)
        for job in served:
            job.spent += (time.perf_counter() - started) / len(served)

    def _execute(self, batch: Sequence[tuple[_Job, Call]]) -> None:
        calls = [call for _, call in batch]
        try:
            merged = merge(calls)
            results = share_out(calls, merged.function(merged.items))
        except Exception as error:
            if len(batch) == 1:
                self._finish(batch[0][0], error=error)
            else:
                # Only the job that caused the failure should suffer it.
                for entry in batch:
                    self._execute([entry])
            return
        for (job, _), own in zip(batch, results, strict=True):
            self._advance(job, own)

    def _advance(self, job: _Job, results: object) -> None:
        """Runs a job until it needs a forward pass, ends, or has had its turn."""
        deadline = time.perf_counter() + _TURN_SECONDS
        try:
            job.wanted = job.steps.send(results)
            while job.wanted is None and time.perf_counter() < deadline:
                job.wanted = job.steps.send(None)
        except StopIteration as stop:
            self._finish(job, value=stop.value)
        except Exception as error:
            self._finish(job, error=error)

    def _finish(self, job: _Job, value: object = None, error: Exception | None = None) -> None:
        job.wanted = None
        with suppress(InvalidStateError):  # Its caller has left.
            job.outcome.set_exception(error) if error else job.outcome.set_result(value)
