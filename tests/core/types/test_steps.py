from hypothesis import given
from hypothesis import strategies as st

from memiml_core.types.steps import call, gather, in_batches, run


@given(st.lists(st.integers(0, 5), max_size=12), st.integers(1, 6), st.integers(1, 8))
def test_gathered_jobs_get_their_own_results_from_bounded_batches(lengths, width, tokens):
    batches = []

    def double(items):
        batches.append(len(items))
        return [2 * item for item in items]

    def job(value, length):
        for _ in range(length):
            yield None
            (value,) = yield from call(double, [value], 1)
        return value

    results = run(gather((job(n, length) for n, length in enumerate(lengths)), width, tokens))
    assert results == [n * 2**length for n, length in enumerate(lengths)]
    assert max(batches, default=0) == min(width, tokens, sum(map(bool, lengths)))


def test_batches_keep_to_their_room_and_count_but_for_one_large_item():
    assert list(in_batches([3, 2, 9, 1, 1, 1, 1], int, room=5, most=3)) == [[3, 2], [9], [1, 1, 1], [1]]
