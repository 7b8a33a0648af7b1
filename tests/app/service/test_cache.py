import torch
from hypothesis import given
from hypothesis import strategies as st

from memiml_app.service.cache import StateCache
from memiml_core.runtime.state import TaskState


def state(kilobytes):
    return TaskState("dialogue", weights={"rows": torch.zeros(kilobytes * 256)})


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 120)), max_size=30))
def test_it_never_holds_more_than_its_budget(puts):
    cache = StateCache(100_000)
    for task, kilobytes in puts:
        cache.put(task, "tag", state(kilobytes))
        held = [found for task in range(6) if (found := cache.get(task, "tag"))]
        assert cache.nbytes == sum(found.nbytes for found in held) <= 100_000


def test_the_least_recently_used_goes_first_and_a_stale_entry_is_dropped():
    cache = StateCache(2 * state(10).nbytes)
    cache.put("a", "1", state(10))
    cache.put("b", "1", state(10))
    cache.get("a", "1")
    cache.put("c", "1", state(10))
    assert [bool(cache.get(task, "1")) for task in "abc"] == [True, False, True]
    assert cache.get("a", "2") is None
    assert cache.nbytes == state(10).nbytes
