"""Runs all model work on one thread, a step at a time, batching forward passes across requests and tenants."""

import asyncio
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from memiml_app.errors import BusyError
from memiml_app.telemetry.metrics import Metrics
from memiml_core.types.steps import Call, Steps, choose_batch, in_parts, merge, share_out

T = TypeVar("T")

_TURN_SECONDS, _SHORT_SECONDS = 0.005, 0.02
_PATIENCE, _LONGEST_WAIT = 8.0, 0.5
_CROWDED_SECONDS, _PARTS = 5.0, 4
"""For this long after a job had to wait for another, large forward passes are made in this many parts."""

ADMITTED = 0
"""The load of a job that continues a request which was already let in. It is never refused."""


def batch_cost_on(device: torch.device) -> int:
    """On two cores, about a tenth of a second."""
    return 1536 if device.type == "cpu" else 100_000


@dataclass(eq=False)
class _Job:
    steps: Steps[Any]
    tenant: str
    load: int
    due: float
    spent: float = 0.0
    has_started: bool = False
    wanted: Call | None = None
    outcome: Future[Any] = field(default_factory=Future)


class Scheduler:
    """Tenants get equal time. Within one, a job waits for its next step in proportion to the time that it has had,
    up to a limit: a short request passes long ones, and a flood of short ones cannot stop a long one."""

    def __init__(self, capacity: int, metrics: Metrics, batch_cost: int) -> None:
        self._capacity, self._metrics, self._batch_cost = capacity, metrics, batch_cost
        self._jobs: list[_Job] = []
        self._light, self._heavy = Counter[str](), Counter[str]()
        self._crowded_until = 0.0
        self._usage: dict[str, float] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="model", daemon=True)
        self._thread.start()
        metrics.queue_depth.set_function(lambda: self.load)

    @property
    def load(self) -> int:
        with self._changed:
            return self._light.total() + self._heavy.total()

    def submit(self, tenant: str, steps: Steps[T], load: int = 1) -> "asyncio.Future[T]":
        """Queues a job that takes `load` places. Cancelling the result frees them."""
        with self._changed:
            self.check_room(tenant, load)
            job = _Job(in_parts(steps, self._largest_call), tenant, load, time.perf_counter())
            level = min(self._usage.values(), default=0.0)
            if long := [j for j in self._jobs if j.spent > _SHORT_SECONDS and not j.outcome.done()]:
                self._crowded_until = job.due + _CROWDED_SECONDS
                # A tenant who has just come is ahead by one short job, or each step of it would wait for a long turn.
                level = min(self._usage[j.tenant] for j in long) - _SHORT_SECONDS
            self._jobs.append(job)
            self._usage.setdefault(tenant, level)
            if load:
                self._places_for(load)[tenant] += load
            self._changed.notify()
            job.outcome.add_done_callback(lambda _: self._release(tenant, load))
        return asyncio.wrap_future(job.outcome)

    def check_room(self, tenant: str, load: int = 1) -> None:
        """A full queue still admits a tenant who holds less than an equal share of it."""
        with self._changed:
            places = self._places_for(load)
            held = places[tenant]
            if load and held and places.total() + load > self._capacity < (held + load) * len(places):
                raise BusyError("The service is busy. Try again after the seconds in Retry-After.")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()
        for job in self._jobs:
            job.outcome.cancel()

    def _places_for(self, load: int) -> Counter[str]:
        """Jobs of one place have a queue of their own, which replies and large answers cannot fill."""
        return self._light if load <= 1 else self._heavy

    def _largest_call(self) -> int:
        return self._batch_cost // _PARTS if time.perf_counter() < self._crowded_until else sys.maxsize

    def _release(self, tenant: str, load: int) -> None:
        with self._changed:
            places = self._places_for(load)
            places -= Counter({tenant: load})

    def _work(self) -> None:
        while jobs := self._neediest_first():
            self._take_turn(jobs)
            del jobs  # Or the last tasks served would stay in memory while the thread idles.

    def _neediest_first(self) -> list[_Job]:
        with self._changed:
            self._jobs = [job for job in self._jobs if not job.outcome.done()]
            self._usage = {job.tenant: self._usage[job.tenant] for job in self._jobs}
            self._changed.wait_for(lambda: self._jobs or self._closed)
            return [] if self._closed else sorted(self._jobs, key=lambda job: (self._usage[job.tenant], job.due))

    def _take_turn(self, jobs: Sequence[_Job]) -> None:
        started = time.perf_counter()
        if jobs[0].wanted is None:
            costs = {jobs[0]: 1}
            self._advance(jobs[0], None)
        else:
            # The first calls of jobs that have just come may join this batch.
            for job in jobs:
                if not job.has_started and time.perf_counter() < started + 2 * _TURN_SECONDS:
                    self._advance(job, None)
            waiting = [(job, job.wanted) for job in jobs if job.wanted]
            if waiting[0][0].spent <= _SHORT_SECONDS:
                # A short job shares a pass with others' small calls, but does not wait for a long job's large one.
                small = max(waiting[0][1].cost, self._batch_cost // _PARTS**2)
                waiting = [(job, call) for job, call in waiting if job.spent <= _SHORT_SECONDS or call.cost <= small]
            batch = [waiting[index] for index in choose_batch([call for _, call in waiting], self._batch_cost)]
            costs = {job: max(1, call.cost) for job, call in batch}
            self._metrics.batch_size.observe(sum(len(call.items) for _, call in batch))
            self._execute(batch)
        now = time.perf_counter()
        price = (now - started) / sum(costs.values())
        with self._changed:
            for job, cost in costs.items():
                job.spent += price * cost
                self._usage[job.tenant] += price * cost
                if job.spent > _SHORT_SECONDS:
                    job.due = now + min(_PATIENCE * job.spent, _LONGEST_WAIT)

    def _execute(self, batch: Sequence[tuple[_Job, Call]]) -> None:
        calls = [call for _, call in batch]
        try:
            merged = merge(calls)
            results = share_out(calls, merged.function(merged.items))
        except Exception as error:
            if len(batch) == 1:
                self._finish(batch[0][0], error=error)
                return
        else:
            for (job, _), share in zip(batch, results, strict=True):
                self._advance(job, share)
            return
        # Only the job that caused the failure should suffer it. By here the failed batch's memory is free again.
        for entry in batch:
            self._execute([entry])

    def _advance(self, job: _Job, results: object) -> None:
        """Runs a job until it needs a forward pass, ends, or has had its turn."""
        deadline, job.has_started = time.perf_counter() + _TURN_SECONDS, True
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
