from hypothesis import given
from hypothesis import strategies as st

from memiml_core.types.steps import call, gather, run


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
