import asyncio
import itertools
import threading

import pytest

from memiml_app.errors import BusyError
from memiml_app.scheduler import Scheduler
from memiml_core.steps import call

pytestmark = pytest.mark.anyio


@pytest.fixture
def scheduler():
    scheduler = Scheduler(capacity=10)
    yield scheduler
    scheduler.close()


async def together(scheduler, jobs):
    """Queues every job before any of them runs."""
    release = threading.Event()

    def hold():
        release.wait(60)
        yield None

    futures = [scheduler.submit(hold()), *map(scheduler.submit, jobs)]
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

    long = scheduler.submit(endless(), load=9)
    assert await scheduler.submit(call(sorted, [2, 1], 1)) == [1, 2]
    with pytest.raises(BusyError):
        scheduler.submit(call(sorted, [], 1), load=2)
    long.cancel()
    await asyncio.sleep(0)
    assert await scheduler.submit(call(sorted, [3], 1), load=10) == [3]
