"""Erased text leaves the stores' files and logs. The sweeps run faster here, and one test adds up their real times."""

import random
import re
import sqlite3
import time
from contextlib import closing, suppress

import pytest
from cachetools import Cache

from memiml_app.service import cache
from memiml_app.store import base, redis_upkeep
from memiml_app.store.base import Change, Record, Stored, TaskRef
from memiml_app.store.sqlite import SqliteStore
from support.redis_servers import DURABLE, RedisServer
from support.servers import serving, wait_until
from support.tiny_data import reviews

SECRET = "zanzibar"
EXAMPLE = {"id": "e", "text": f"{SECRET} marmalade", "label": "negative"}


@pytest.fixture
def quick_sweeps(monkeypatch):
    for module in ("store.sqlite", "store.redis", "service.cache"):
        monkeypatch.setattr(f"memiml_app.{module}.SWEEP_SECONDS", 0.1)
    monkeypatch.setattr(redis_upkeep, "REWRITE_SECONDS", 0.2)


def on_disk(folder):
    """A rewrite may remove a file while it is listed."""
    while True:
        with suppress(FileNotFoundError):
            return b"".join(path.read_bytes() for path in folder.rglob("*") if not path.is_dir())


@pytest.fixture(params=["sqlite", "redis", "redis with snapshots"])
def watched(request, tmp_path):
    """A store's settings, and whether its files or slow log hold the secret."""
    if request.param == "sqlite":
        yield {"data_dir": tmp_path}, lambda: SECRET.encode() in on_disk(tmp_path)
        return
    options = "--rdbcompression", "no", "--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000"
    snapshots = ("--save", "3600 1") * ("snapshots" in request.param)
    with RedisServer(tmp_path, (*DURABLE, *options, *snapshots)) as server:

        def holds():
            if snapshots and not (tmp_path / "dump.rdb").exists():
                return True
            return SECRET.encode() in on_disk(tmp_path) + repr(server.client.slowlog_get(-1)).encode()

        yield {"redis_url": server.url}, holds


def test_each_way_of_erasing_clears_the_bytes(quick_sweeps, watched, bundles):
    storage, holds_secret = watched
    with serving(bundle=bundles, **storage) as api:
        ways = [
            (EXAMPLE, lambda: api.ok("DELETE", "/tasks/t/support/e")),
            (EXAMPLE, lambda: api.ok("DELETE", "/tasks/t")),
            (EXAMPLE, lambda: api.teach("t", [EXAMPLE | {"text": "plain"}])),
            (EXAMPLE, lambda: api.post("/tasks/t/import?replace=true", content='{"kind": "multilabel", "total": 0}')),
            ({"text": "a", "label": SECRET}, lambda: api.ok("POST", "/tasks/t/relabel", {"from": SECRET, "to": "x"})),
            (EXAMPLE, lambda: api.ok("PUT", "/tasks/t", {"ttl_seconds": 1})),
        ]
        for example, erase in ways:
            api.ok("PUT", "/tasks/t", {"kind": "classification"})
            api.teach("t", [example, *reviews(4)])
            assert holds_secret()
            erase()
            wait_until(lambda: not holds_secret(), 20)


def test_an_erasure_by_a_replica_that_then_stops_is_finished_by_the_next(redis_server, bundles):
    with serving(bundle=bundles, redis_url=redis_server.url) as api:
        wait_until(lambda: not redis_server.client.info()["aof_rewrite_in_progress"])
        api.teach("t", [EXAMPLE])
        api.ok("DELETE", "/tasks/t")
    assert SECRET.encode() in on_disk(redis_server.folder)
    with serving(bundle=bundles, redis_url=redis_server.url):
        wait_until(lambda: SECRET.encode() not in on_disk(redis_server.folder), 20)


def test_every_node_of_a_cluster_is_cleared(quick_sweeps, cluster, bundles):
    def holding():
        return [f"{SECRET}-somebody".encode() in on_disk(node.folder) for node in cluster.nodes]

    with serving(bundle=bundles, redis_url=cluster.url) as api:
        for number in range(12):
            api.teach(f"{SECRET}-somebody{number}", reviews(2))
        assert all(holding())
        for number in range(12):
            api.ok("DELETE", f"/tasks/{SECRET}-somebody{number}")
        wait_until(lambda: not any(holding()), 20)


def test_a_standby_outside_a_cluster_is_cleared_too(quick_sweeps, bundles, tmp_path):
    options = *DURABLE, "--rdbcompression", "no", "--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000"
    with RedisServer(tmp_path / "a", options) as primary, RedisServer(tmp_path / "b", options) as standby:
        with serving(bundle=bundles, redis_url=primary.url) as api:
            api.teach("t", [EXAMPLE])
        standby.follow(primary)
        assert SECRET.encode() in (standby.folder / "dump.rdb").read_bytes()
        with serving(bundle=bundles, redis_url=primary.url) as api:
            api.teach("t", [EXAMPLE | {"id": "f"}])
            api.ok("DELETE", "/tasks/t")
            wait_until(lambda: SECRET.encode() not in on_disk(tmp_path), 20)
            wait_until(lambda: SECRET not in repr(standby.client.slowlog_get(-1)), 20)


def test_an_erasure_ends_during_a_backup_and_the_backup_ends_between_sweeps(quick_sweeps, bundles, tmp_path):
    """SQLite's own backup, which `.backup` runs, reads a few pages at a time and starts again after any change."""
    store, gone = tmp_path / "store", []
    with serving(bundle=bundles, data_dir=store) as api:
        api.teach("kept", reviews(8))
        api.teach("t", [EXAMPLE])

        def after_a_page(*_):
            if not gone:
                api.ok("DELETE", "/tasks/t")
            gone.append(SECRET.encode() not in on_disk(store))
            assert len(gone) < 30, "Sweeps keep restarting it."
            time.sleep(0.1)

        with closing(sqlite3.connect(store / "tasks.sqlite3")) as db, closing(sqlite3.connect(":memory:")) as copy:
            db.backup(copy, pages=10, progress=after_a_page)
            assert copy.execute("SELECT count(*) FROM examples").fetchone() == (8,)
        assert gone[-3:] == [True] * 3


def test_a_deletion_during_a_long_read_is_cleared_once_that_ends(quick_sweeps, bundles, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("memiml_app.store.base.OVERDUE_SECONDS", 0.5)
    with serving(bundle=bundles, data_dir=tmp_path) as api:
        api.teach("t", [EXAMPLE])
        with closing(sqlite3.connect(tmp_path / "tasks.sqlite3")) as backup:
            backup.executescript("BEGIN; SELECT * FROM examples")
            api.ok("DELETE", "/tasks/t")
            assert SECRET.encode() in on_disk(tmp_path)
            wait_until(lambda: "erased text stays" in caplog.text, 20)
            assert "erased text stays" in api.ok("GET", "/ready")["warning"]
            assert float(re.search(r"\nmemiml_erasure_delay_seconds (.+)", api.get("/metrics").text)[1]) > 0.5
        wait_until(lambda: SECRET.encode() not in on_disk(tmp_path), 20)
        wait_until(lambda: api.ok("GET", "/ready") == {"status": "ready"}, 20)


@pytest.mark.anyio
async def test_rows_that_sqlite_moves_between_pages_leave_no_copies(tmp_path):
    """With `secure_delete` alone, about one erased text in 700 stays in a page's unused space."""
    store, rng, ref, live = SqliteStore(tmp_path), random.Random(0), TaskRef("a", "t"), {}
    await store.commit(ref, None, Change(record := Record(kind="classification")))
    for step in range(100):
        ids = [str(id) for id in rng.sample(range(2000), 100)]
        put = {
            id: Stored(f"<{step}.{id}>" + "x" * rng.randrange(200), rng.randbytes(rng.choice([0, 200, 900])))
            for id in ids[:70]
        }
        assert await store.commit(ref, record, Change(record, put, ids[70:]))
        live = {id: row for id, row in (live | put).items() if id not in ids[70:]}
    await store.close()
    kept = {row.example.rstrip("x").encode() for row in live.values()}
    found = set(re.findall(rb"<\d+\.\d+>", on_disk(tmp_path)))
    assert found <= kept
    assert len(found) > 0.9 * len(kept)  # A few lie across two pages.


def test_another_replicas_cache_lets_go(quick_sweeps, storage, bundles, monkeypatch):
    monkeypatch.setattr(cache, "IDLE_SECONDS", 1)
    with serving(bundle=bundles, **storage) as one, serving(bundle=bundles, **storage) as two:
        one.teach("t", [EXAMPLE, *reviews(4)])
        held = two.service.states.cache._entries
        two.predict("t", text="a")
        assert Cache.__len__(held) == 1  # The subclass's own length would expire entries as it counted.
        one.ok("DELETE", "/tasks/t")
        wait_until(lambda: not Cache.__len__(held), 20)


def test_the_real_times_add_up_to_under_a_minute():
    assert cache.IDLE_SECONDS + base.SWEEP_SECONDS < 60
    assert redis_upkeep.REWRITE_SECONDS + 2 * base.SWEEP_SECONDS < 40  # The rest is for the rewrite itself.
