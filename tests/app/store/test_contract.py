"""What every store must do."""

import asyncio
import random
import time

import pytest

from memiml_app.store.base import PAGE_BYTES, Change, Record, Stored, TaskRef
from memiml_app.store.redis import RedisStore, _Keys
from memiml_app.store.sqlite import SqliteStore

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("storage", ["sqlite", "redis", "cluster"], indirect=True)]
REF = TaskRef("acme", "a:b@c")
ROWS = {"b": Stored('{"b": "é"}', b"\x00\xff"), "a": Stored("{}", None), "C": Stored("[]", b"c")}


@pytest.fixture
async def store(storage):
    store = (
        await RedisStore.connect(storage["redis_url"]) if "redis_url" in storage else SqliteStore(storage["data_dir"])
    )
    yield store
    await store.close()


async def create(store, ref=REF, rows=ROWS, **fields):
    record = Record(kind="classification").written(True, **fields)
    assert await store.commit(ref, None, Change(record, rows))
    return record


async def assert_absent(store, ref=REF):
    assert await store.get(ref) is await store.snapshot(ref) is await store.load_state(ref) is None
    assert await store.lookup(ref, ["a", "b"]) == await store.examples(ref, "", 9) == {}
    assert ref.task not in await store.tasks(ref.tenant, "", 9)
    assert not await store.delete(ref)


async def test_what_is_committed_reads_back(store):
    await assert_absent(store)
    record = await create(store)
    assert await store.get(REF) == record
    assert await store.snapshot(REF) == (record, ROWS)
    assert await store.lookup(REF, ["a", "nobody"]) == {"a": ROWS["a"]}
    assert list((await store.examples(REF, "", 2)).items()) == [("C", "[]"), ("a", "{}")]
    assert list(await store.examples(REF, "a", 2)) == ["b"]
    assert await store.size(REF) == sum(len(row.example.encode()) for row in ROWS.values())
    await store.ping()


async def test_the_size_follows_every_sort_of_change(store):
    rng, record, rows = random.Random(0), await create(store), dict(ROWS)
    for count in (5, 9, 3500, 7):  # Redis writes the large one through a draft.
        put = {str(id): Stored("é" * rng.randrange(1, 40), None) for id in rng.sample(range(2 * count), count)}
        delete = [id for id in rng.sample(sorted(rows), 2) if id not in put]
        assert await store.commit(REF, record, Change(record := record.written(True), put, delete))
        rows = {id: row for id, row in (rows | put).items() if id not in delete}
        assert await store.size(REF) == sum(len(row.example.encode()) for row in rows.values())
    if isinstance(store, RedisStore):  # Release 0.2.0 writes a revision and leaves the size as it was.
        keys = _Keys.of(REF)
        await store._link.run(lambda redis: redis.hset(keys.examples, "old", "12345"))
        await store._link.run(lambda redis: redis.hset(keys.record, "revision", "other"))
        assert await store.size(REF) == 5 + sum(len(row.example.encode()) for row in rows.values())


async def test_a_commit_against_a_stale_record_changes_nothing(store):
    first = await create(store)
    second = first.written(True)
    assert await store.commit(REF, first, Change(second, {"b": Stored("new", None)}, ["a"]))
    for stale in (first, None):
        assert not await store.commit(REF, stale, Change(first.written(True), {"z": Stored("late", None)}, ["C"]))
    assert await store.snapshot(REF) == (second, {"b": Stored("new", None), "C": ROWS["C"]})


async def test_only_one_of_many_racing_commits_wins(store):
    record = await create(store, rows={})
    racers = [store.commit(REF, record, Change(record.written(True), {str(n): ROWS["a"]})) for n in range(150)]
    assert sum(await asyncio.gather(*racers)) == 1
    assert len((await store.snapshot(REF)).examples) == 1


async def test_derived_data_belongs_to_one_revision(store):
    record = await create(store)
    assert await store.save_derived(REF, record.revision, b"state", {"a": b"features"})
    assert (await store.lookup(REF, ["a"]))["a"].features == b"features"
    assert await store.commit(REF, record, Change(record.written(False)))
    assert await store.load_state(REF) == b"state"
    assert await store.commit(REF, record, Change(record.written(True), delete=["a"]))
    assert not await store.save_derived(REF, record.revision, b"late", {"a": b"late"})
    assert await store.load_state(REF) is None


async def test_a_deleted_task_is_gone_and_cannot_be_brought_back(store):
    record = await create(store)
    await store.save_derived(REF, record.revision, b"state", {})
    assert await store.delete(REF)
    assert not await store.save_derived(REF, record.revision, b"late", {})
    assert not await store.commit(REF, record, Change(record.written(True), ROWS))
    await assert_absent(store)


async def test_an_expired_task_is_gone_and_its_id_starts_clean(store):
    record = await create(store, ttl_seconds=1)
    await store.save_derived(REF, record.revision, b"state", {})
    kept = await create(store, TaskRef("acme", "kept"), ttl_seconds=1)
    assert await store.commit(TaskRef("acme", "kept"), kept, Change(kept.written(False, ttl_seconds=None)))
    await asyncio.sleep(kept.expires_at - time.time() + 0.05)
    assert await store.count("acme") == 1
    assert list(await store.tasks("acme", "", 1)) == ["kept"]
    assert (await store.snapshot(TaskRef("acme", "kept"))).examples == ROWS
    await assert_absent(store)
    await create(store, rows={})
    assert (await store.snapshot(REF)).examples == {}
    assert await store.load_state(REF) is None


async def test_tasks_are_listed_in_pages_and_by_tenant(store):
    ids = sorted(f"task-{number}" for number in range(45))
    for id in ids:
        await create(store, TaskRef("acme", id), {})
    await create(store, TaskRef("acme2", "task-0"), {})
    assert list(await store.tasks("acme", "", 20)) == ids[:20]
    assert list(await store.tasks("acme", ids[19], 99)) == ids[20:]
    assert list(await store.tasks("acme2", "", 99)) == ["task-0"]
    assert (await store.count("acme"), await store.count("acme2")) == (45, 1)


async def test_ten_thousand_examples_go_in_one_commit(store):
    rows = {str(number): ROWS["b"] for number in range(10_000)}
    await create(store, rows=rows)
    assert await store.lookup(REF, list(rows)) == rows


async def test_long_examples_come_in_shorter_pages_and_one_snapshot(store):
    rows = {f"{number:02}": Stored("é" * (PAGE_BYTES // 8), b"f") for number in range(9)}
    record = await create(store, rows=rows)
    assert list(await store.examples(REF, "00", 9)) == ["01", "02", "03", "04"]
    assert await store.snapshot(REF) == (record, rows)


async def test_a_large_change_keeps_the_other_rows_and_sets_the_expiry(store, storage):
    first = await create(store, ttl_seconds=600)
    rows = {str(number): ROWS["a"] for number in range(4000)} | {"b": Stored("new", None)}
    second = first.written(True, ttl_seconds=None)
    assert await store.commit(REF, first, Change(second, rows, ["a"]))
    assert not await store.commit(REF, first, Change(first.written(True), rows, ["C"]))
    assert await store.snapshot(REF) == (second, rows | {"C": ROWS["C"]})
    if "redis_url" in storage:
        assert [await store._link.run(lambda redis, key=key: redis.ttl(key)) for key in _Keys.of(REF)[:4]] == [-1] * 4


@pytest.mark.parametrize("count", [2500, 4500])
async def test_a_snapshot_is_of_one_revision_under_steady_writes(store, count):
    record = await create(store, rows={f"{number:04}": Stored("0", None) for number in range(count)}, total=0)

    async def write(record):
        while not done.is_set():
            following = record.written(True, total=record.total + 1)
            row = Stored(str(following.total), None)
            assert await store.commit(REF, record, Change(following, {"0000": row, "2499": row}))
            record = following

    done = asyncio.Event()
    writer = asyncio.create_task(write(record))
    for _ in range(3):
        found, rows = await store.snapshot(REF)
        assert (len(rows), rows["0000"].example, rows["2499"].example) == (count, str(found.total), str(found.total))
    done.set()
    await writer
    assert found.total
