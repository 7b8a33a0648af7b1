"""Redis as it is really run: with users' rights, replicas, failovers and moving slots."""

import asyncio
import signal
import sqlite3
from contextlib import asynccontextmanager, nullcontext

import pytest

from memiml_app.errors import StoreError
from memiml_app.store import redis_link, redis_standbys
from memiml_app.store.base import Change, Record, Stored, TaskRef
from memiml_app.store.redis import RedisStore, _Keys
from memiml_app.store.sqlite import SqliteStore
from support.redis_servers import DURABLE, RedisServer, lossy_link, redis_cluster
from support.servers import free_port, wait_until

pytestmark = pytest.mark.anyio
REF, ROWS = TaskRef("acme", "shop"), {"a": Stored("{}", None)}


@asynccontextmanager
async def connected(url):
    store = await RedisStore.connect(url)
    try:
        yield store
    finally:
        await store.close()


async def write(store, ref=REF):
    found = await store.get(ref)
    record = (found or Record(kind="dialogue")).written(True)
    assert await store.commit(ref, found, Change(record, ROWS))
    assert await store.snapshot(ref) == (record, ROWS)
    return record


async def test_a_store_that_cannot_work_is_refused_at_the_start_with_the_cure(redis_server, tmp_path, monkeypatch):
    with RedisServer(tmp_path / "standby") as standby:
        standby.follow(redis_server)
        with pytest.raises(StoreError, match="at the primary"):
            await RedisStore.connect(standby.url)
    with pytest.raises(StoreError, match="rediss://"):
        await RedisStore.connect(f"{redis_server.url}?colour=red")
    monkeypatch.setattr(redis_link, "OLDEST_REDIS", 99)
    with pytest.raises(StoreError, match="Redis 99 or newer"):
        await RedisStore.connect(redis_server.url)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StoreError, match=r"needs 3\.26"):
        SqliteStore(tmp_path)


async def test_ssl_true_means_tls_and_never_plain_text(redis_server, monkeypatch):
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 0.5)
    assert redis_link.with_tls_scheme("redis://:p%40@h:1/0?ssl=True&db=2") == "rediss://:p%40@h:1/0?db=2"
    with pytest.raises(StoreError, match="Redis failed"):
        await RedisStore.connect(f"{redis_server.url}?ssl=true")
    async with connected(f"{redis_server.url}?ssl=false") as store:
        await write(store)


@pytest.mark.parametrize("is_cluster", [False, True])
async def test_a_user_without_dangerous_commands_works_and_is_told_what_that_costs(request, caplog, is_cluster):
    servers = request.getfixturevalue("cluster").nodes if is_cluster else [request.getfixturevalue("redis_server")]
    rights = ["reset", "on", ">secret", "~memiml:*", "+@all", "-@dangerous"]
    for extra in ([], ["+info", "+slowlog", "+bgrewriteaof", "+bgsave"]):
        for server in servers:
            server.client.execute_command("ACL SETUSER", "app", *rights, *extra)
        caplog.clear()
        async with connected(servers[0].url.replace("//", "//app:secret@")) as store:
            await store.ping()
            await write(store)
            assert (REF.task in await store.tasks("acme", "", 99), await store.delete(REF)) == (True, True)
        assert ("longer than a minute" in caplog.text, "+info" in caplog.text) == (not extra, not extra)


async def test_a_replica_stands_in_for_the_append_only_file_because_writes_wait_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 1)
    with RedisServer(tmp_path / "a", ()) as primary, RedisServer(tmp_path / "b", ()) as standby:
        with pytest.raises(StoreError, match="add a replica"):
            await RedisStore.connect(primary.url)
        standby.follow(primary)
        async with connected(primary.url) as store:
            record = await write(store)
            assert standby.client.hget(_Keys.of(REF).record, "revision") == record.revision.encode()
            standby.process.send_signal(signal.SIGSTOP)
            with pytest.raises(StoreError, match="did not confirm"):
                await write(store)
            standby.kill()
            monkeypatch.setattr(redis_standbys, "MISSING_SECONDS", 0)
            with pytest.raises(StoreError, match="replica"):  # With no file either, a crash would lose the write.
                await write(store)


async def test_writes_wait_for_a_standby_even_where_info_is_forbidden(redis_server, tmp_path, monkeypatch):
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 1)
    redis_server.client.execute_command("ACL SETUSER", "app", "on", ">secret", "~memiml:*", "+@all", "-@dangerous")
    with RedisServer(tmp_path / "b") as standby:
        standby.follow(redis_server)
        async with connected(redis_server.url.replace("//", "//app:secret@")) as store:
            await write(store)
            standby.process.send_signal(signal.SIGSTOP)
            with pytest.raises(StoreError, match="did not confirm"):
                await write(store)


@pytest.mark.parametrize("standby_is", ["copying", "promoted"])
async def test_no_write_is_acknowledged_that_a_standby_could_be_promoted_without(
    redis_server, tmp_path, monkeypatch, standby_is
):
    with RedisServer(tmp_path / "b") as standby:
        standby.follow(redis_server)
        async with connected(redis_server.url) as store:
            record = await write(store)
            standby.client.replicaof("NO", "ONE")
            wait_until(lambda: not redis_server.client.info()["connected_slaves"])
            if standby_is == "copying":
                redis_server.client.config_set("repl-diskless-sync-delay", 600)
                standby.client.replicaof("127.0.0.1", redis_server.port)
                wait_until(lambda: redis_server.client.info().get("slave0", {}).get("state") == "wait_bgsave")
            with pytest.raises(StoreError, match="no replica that is in step"):
                await write(store)
            assert await store.get(REF) == record
            standby.kill()
            wait_until(lambda: not redis_server.client.info()["connected_slaves"])
            monkeypatch.setattr(redis_standbys, "MISSING_SECONDS", 0)
            await write(store)


async def test_after_a_failover_writes_go_to_the_new_primary(redis_server, tmp_path):
    with RedisServer(tmp_path / "b") as standby, lossy_link(redis_server) as link:
        standby.follow(redis_server)
        async with connected(link.url) as store:
            await asyncio.gather(*(write(store, TaskRef("acme", f"t{number}")) for number in range(8)))
            standby.client.replicaof("NO", "ONE")
            redis_server.follow(standby)
            link.server = standby
            await asyncio.gather(*(write(store, TaskRef("acme", f"t{number}")) for number in range(8)))
            await store.ping()


LARGE = {f"{number:04}": Stored("x" * 5000, b"f") for number in range(4000)}


async def test_a_large_task_is_written_and_read_by_short_scripts(redis_server):
    async with connected(redis_server.url) as store:
        # Redis drops a client that sends or is sent more than this at once.
        redis_server.client.config_set("client-query-buffer-limit", "8mb")
        redis_server.client.config_set("client-output-buffer-limit", "normal 8mb 0 0")
        record = Record(kind="dialogue").written(True)
        assert await store.commit(REF, None, Change(record, LARGE))
        assert await store.lookup(REF, list(LARGE)) == LARGE
        assert await store.save_derived(REF, record.revision, b"s", dict.fromkeys(LARGE, b"f" * 5000))
        assert redis_server.client.dbsize() == 6  # The task's five keys and its index: no draft is left.


@pytest.mark.parametrize("accident", ["erased", "changed", "draft expired"])
async def test_a_large_write_that_is_overtaken_changes_nothing(redis_server, monkeypatch, accident):
    async with connected(redis_server.url) as store, connected(redis_server.url) as other:
        before, pages, write_page = await write(store), [], store._standbys.write

        async def overtaken(*script):
            pages.append(await other.snapshot(REF))
            if len(pages) == 3:
                drafts = redis_server.client.keys("*/*")
                assert [0 < redis_server.client.ttl(key) <= 15 for key in drafts] == [True] * 4
                if accident == "draft expired":
                    redis_server.client.delete(*drafts)
                else:
                    await (other.delete(REF) if accident == "erased" else write(other))
            return await write_page(*script)

        monkeypatch.setattr(store._standbys, "write", overtaken)
        with pytest.raises(StoreError, match="working copy") if accident == "draft expired" else nullcontext():
            assert not await store.commit(REF, before, Change(before.written(True), LARGE, ["a"]))
        assert pages == [(before, ROWS)] * 3
        found = await store.snapshot(REF)
        assert (found and found.examples) == (None if accident == "erased" else ROWS)
        assert not redis_server.client.keys("*/*")


async def test_a_slot_that_is_being_moved_is_waited_for(tmp_path):
    with redis_cluster(tmp_path) as cluster:
        async with connected(cluster.url) as store:
            await write(store)
            (source,) = [node for node in cluster.nodes if node.client.dbsize()]
            target = next(node for node in cluster.nodes if node is not source)
            slot = source.client.cluster("KEYSLOT", _Keys.of(REF).record)
            source_id, target_id = (node.client.cluster("MYID") for node in (source, target))
            target.client.cluster("SETSLOT", slot, "IMPORTING", source_id)
            source.client.cluster("SETSLOT", slot, "MIGRATING", target_id)
            first, *rest = source.client.keys()
            source.client.migrate("127.0.0.1", target.port, first, 0, 5000)
            work = asyncio.gather(write(store), store.lookup(REF, ["a"]), store.tasks("acme", "", 9))
            await asyncio.sleep(1)
            assert not work.done()
            source.client.migrate("127.0.0.1", target.port, rest, 0, 5000)
            for node in (target, source):
                node.client.cluster("SETSLOT", slot, "NODE", target_id)
            _, rows, tasks = await work
            assert (rows, list(tasks)) == (ROWS, [REF.task])


async def test_a_clusters_writes_wait_for_their_nodes_standby_and_outlive_its_failover(tmp_path, monkeypatch):
    monkeypatch.setattr("memiml_app.store.redis.SWEEP_SECONDS", 0.1)
    options = *DURABLE, "--cluster-enabled", "yes", "--cluster-port", str(free_port())
    with redis_cluster(tmp_path) as cluster, RedisServer(tmp_path / "standby", options) as standby:
        async with connected(cluster.url) as store:
            await write(store)
            (primary,) = [node for node in cluster.nodes if node.client.dbsize()]
            primary.client.cluster("MEET", "127.0.0.1", standby.port, options[-1])
            wait_until(lambda: standby.client.cluster("REPLICATE", primary.client.cluster("MYID")), 20, Exception)
            wait_until(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
            await write(store)
            assert primary.client.info("commandstats")["cmdstat_wait"]["calls"] == 1
            monkeypatch.setattr(redis_link, "_BULK_BYTES", 0)
            record = await write(store)
            assert primary.client.info("commandstats")["cmdstat_wait"]["calls"] == 2
            await asyncio.to_thread(  # The scrubber finds the standby too.
                wait_until, lambda: "cmdstat_bgrewriteaof" in standby.client.info("commandstats"), 20
            )
            wait_until(lambda: standby.client.cluster("INFO")["cluster_state"] == "ok", 20)
            standby.client.cluster("FAILOVER", "TAKEOVER")
            wait_until(lambda: primary.client.info()["role"] == "slave", 20)
            wait_until(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in cluster.nodes))
            assert await store.get(REF) == record
            await write(store)
            await store.ping()
