import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from memiml_core.method.diversity import select_slots
from memiml_core.method.memory import Memory, Slot
from memiml_core.types.steps import run


def unit_keys(count, seed):
    return normalize(torch.randn(count, 6, generator=torch.Generator().manual_seed(seed)))


def slots(count):
    return [Slot(str(row), "") for row in range(count)]


def diversity(keys):
    angles = np.arccos(np.clip(keys.astype(float) @ keys.T, -1, 1))
    np.fill_diagonal(angles, 0)
    return angles.mean() - angles.var()


@given(seed=st.integers(0, 999), capacity=st.integers(3, 8), count=st.integers(1, 30), pinned=st.integers(0, 2))
def test_running_sums_choose_what_appendix_d_chooses(seed, capacity, count, pinned):
    keys = unit_keys(count, seed).numpy()
    held = list(range(min(capacity, count)))
    for row in range(capacity, count):
        swaps = [[*held[:slot], row, *held[slot + 1 :]] for slot in range(pinned, capacity)]
        held = max([held, *swaps], key=lambda rows: diversity(keys[rows]))
    assert run(select_slots(torch.from_numpy(keys), capacity, pinned)) == sorted(held)


def test_a_full_memory_keeps_pinned_rows_and_their_values():
    keys = unit_keys(40, 0)
    keys[[17, 31]] = keys[0].clone()  # Duplicates, which diversity alone would evict.
    memory = run(Memory.write(5, slots(40), keys, pinned=[31, 17], values=torch.arange(40)))
    rows = memory.columns["values"].tolist()
    assert len(rows) == 5
    assert {17, 31} <= set(rows)
    assert [slot.id for slot in memory.slots] == [str(row) for row in rows]
    assert torch.equal(memory.keys, keys[rows])


@given(seed=st.integers(0, 999), count=st.integers(1, 30), neighbours=st.integers(1, 40), queries=st.integers(1, 30))
def test_reading_is_exact_and_never_pads(seed, count, neighbours, queries):
    keys, asked = unit_keys(count, seed), unit_keys(queries, seed + 1)
    reading = Memory(slots(count), keys).read(asked, neighbours)
    distances, rows = (asked[:, None] - keys).square().sum(2).topk(min(neighbours, count), largest=False)
    assert torch.equal(reading.rows, rows)
    torch.testing.assert_close(reading.squared_distances, distances)
