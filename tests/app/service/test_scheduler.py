import asyncio
import itertools
import statistics
import threading
import time

import pytest

from memiml_app.errors import BusyError
from memiml_app.service.scheduler import Scheduler
from memiml_app.telemetry.metrics import Metrics
from memiml_core.types.steps import call

pytestmark = pytest.mark.anyio


@pytest.fixture
def scheduler():
    scheduler = Scheduler(10, Metrics(), batch_cost=1000)
    yield scheduler
    scheduler.close()


async def together(scheduler, jobs):
    """Queues every job before any of them runs."""
    release = threading.Event()

    def hold():
        release.wait(60)
        yield None

    futures = [scheduler.submit("a", hold()), *(scheduler.submit("a", job) for job in jobs)]
    release.set()
    return (await asyncio.gather(*futures, return_exceptions=True))[1:]


async def test_requests_share_a_batch_and_a_failure_is_only_its_causes(scheduler):
    batches = []

    def invert(items):
        batches.append(len(items))
        return [1 / item for item in items]

    assert await together(scheduler, [call(invert, [n, 2 * n], 2) for n in (1, 2)]) == [[1, 0.5], [0.5, 0.25]]
    assert batches == [4]
    first, broken, last = await together(scheduler, [call(invert, [n], 1) for n in (1, 0, 4)])
    assert (first, type(broken), last) == ([1], ZeroDivisionError, [0.25])


@pytest.mark.parametrize("pauses_only", [False, True])
async def test_a_short_job_passes_an_endless_one_which_frees_its_places_when_cancelled(scheduler, pauses_only):
    def endless():
        for _ in itertools.count():
            yield from [None] if pauses_only else call(list, [0], 10_000)

    long = scheduler.submit("a", endless(), load=9)
    assert await scheduler.submit("a", call(sorted, [2, 1], 1)) == [1, 2]
    with pytest.raises(BusyError):
        scheduler.submit("a", call(sorted, [], 1), load=2)
    long.cancel()
    await asyncio.sleep(0)
    assert await scheduler.submit("a", call(sorted, [3], 1), load=10) == [3]


async def test_a_tenant_that_fills_the_queue_neither_shuts_out_another_nor_takes_its_time(scheduler):
    turns = []

    def job(tenant, steps):
        for _ in range(steps):
            time.sleep(0.006)
            turns.append(tenant)
            yield None

    flood = [scheduler.submit("flood", job("flood", 1000)) for _ in range(10)]
    with pytest.raises(BusyError):
        scheduler.submit("flood", job("flood", 1))
    await asyncio.gather(*(scheduler.submit("quiet", job("quiet", 10)) for _ in range(2)))
    shared = turns[turns.index("quiet") :]
    assert shared.count("flood") < 2.5 * shared.count("quiet")  # By jobs it would be five times as many.
    for future in flood:
        future.cancel()


async def test_a_stream_of_short_jobs_does_not_starve_a_long_one(scheduler):
    def job(steps):
        for _ in range(steps):
            time.sleep(0.006)
            yield None

    long = scheduler.submit("a", job(6))

    async def keep_asking():
        while not long.done():
            await scheduler.submit("a", job(1))

    await asyncio.wait_for(asyncio.gather(*(keep_asking() for _ in range(4))), 60)
    assert long.result() is None


async def test_heavy_jobs_cannot_fill_the_queue_for_light_ones(scheduler):
    heavy = scheduler.submit("a", (None for _ in itertools.count()), load=10)
    assert await asyncio.gather(*(scheduler.submit("a", call(sorted, [n], 1)) for n in range(10))) == [
        [n] for n in range(10)
    ]
    heavy.cancel()


@pytest.mark.parametrize("tenant", ["a", "b"])
async def test_a_short_job_waits_for_only_a_part_of_a_long_ones_forward_pass(scheduler, tenant):
    passed = []

    def forward(items):
        passed.append(len(items))
        time.sleep(0.0001 * len(items))
        return items

    def long():
        while True:
            assert (yield from call(forward, range(1000), 1000)) == list(range(1000))

    def short():
        before = sum(passed)
        yield from call(forward, [0], 1)
        yield from call(sorted, [0], 1)
        return sum(passed) - before

    job = scheduler.submit("a", long())
    while len(passed) < 2:
        await asyncio.sleep(0.01)
    waits = [await scheduler.submit(tenant, short()) for _ in range(10)]
    assert (passed[0], max(passed[-10:]), statistics.median(waits)) == (1000, 250, 1)
    assert not job.done()
    job.cancel()
