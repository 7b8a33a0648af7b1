import itertools
import random
import shutil
import socket
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
import redis

from memiml_app.client import Client as MemimlClient
from support.redis_servers import RedisServer, lossy_link
from support.servers import Client, Replica, RespawningReplica, wait_until
from support.tiny_data import dialogues, reviews

BATCH = 5


def batch(writer, number):
    return [
        example | {"id": f"{writer}-{number}-{row}"} for row, example in enumerate(reviews(BATCH, f"{writer}/{number}"))
    ]


def restart(victim):
    victim.kill()
    victim.start()


@pytest.fixture(params=["sqlite", "redis"])
def fragile(request, tmp_path):
    """A store's settings, and the ways to hurt it. Redis has a standby, and is reached through a link."""
    if request.param == "sqlite":
        yield {"data_dir": tmp_path / "store"}, {}
        return
    with RedisServer(tmp_path / "a") as first, RedisServer(tmp_path / "b") as second, lossy_link(first) as link:
        second.follow(first)

        def fail_over():
            old, new = link.server, second if link.server is first else first
            old.kill()  # At any moment, even while the standby is still copying the data.
            wait_until(lambda: new.client.replicaof("NO", "ONE"), ignoring=redis.BusyLoadingError)
            link.server = new
            old.start("--replicaof", "127.0.0.1", str(new.port))

        faults = {"Redis killed": lambda: restart(link.server), "failover": fail_over, "connections dropped": link.drop}
        yield {"redis_url": link.url}, faults


def test_no_acknowledged_write_is_lost_and_none_is_half_applied(fragile, classifier_bundle, tmp_path, full):
    """The long form makes 500 kills on each store, and drops connections between them."""
    (storage, faults), done = fragile, Counter()
    kills, rng, stop = 500 if full else 6, random.Random(0), threading.Event()
    acknowledged, cut_off = [], []

    def write(port, writer):
        with Client(port) as api:
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                task = f"shared{number // 20}"
                try:
                    status = api.post(f"/tasks/{task}/support", json={"examples": batch(writer, number)}).status_code
                except httpx.ConnectError:
                    time.sleep(0.1)
                    continue
                except httpx.TransportError:
                    status = 503
                assert status in (200, 503)
                (acknowledged if status == 200 else cut_off).append((task, f"{writer}-{number}"))
                time.sleep(0.05 * (status == 503))

    with RespawningReplica(tmp_path / "log", classifier_bundle, **storage) as replica, ThreadPoolExecutor(4) as pool:
        faults = faults | {"service killed": replica.kill}
        writers = [pool.submit(write, replica.port, writer) for writer in range(4)]
        try:
            for name in itertools.cycle(faults):
                if done.total() - done["connections dropped"] == kills:
                    break
                # A failover may follow Redis's restart at once, when no write has yet shown the standby to be in step.
                wanted = len(acknowledged) + 2 * (name != "failover" or rng.random() < 0.5)
                wait_until(lambda wanted=wanted: len(acknowledged) >= wanted or any(w.done() for w in writers))
                time.sleep(rng.uniform(0, 0.1))
                faults[name]()
                done[name] += 1
        finally:
            stop.set()
        for writer in writers:
            writer.result()
        stored = Counter()
        with Client(replica.port) as api:
            wait_until(lambda: api.get("/ready").is_success, ignoring=httpx.TransportError)
            for task in MemimlClient(str(api.base_url)).tasks():
                task = task.model_dump()
                examples = api.ok("GET", f"/tasks/{task['task']}/support?limit=1000")["examples"]
                assert (len(examples), Counter(e["label"] for e in examples)) == (task["total"], task["labels"])
                stored.update((task["task"], example["id"].rpartition("-")[0]) for example in examples)
                assert api.predict(task["task"], text="a")
    assert set(acknowledged) <= stored.keys() <= {*acknowledged, *cut_off}
    assert set(stored.values()) == {BATCH}
    assert cut_off
    applied = len(stored) - len(acknowledged)
    print(
        f"\n{dict(done)}: {len(acknowledged)} writes acknowledged, {len(cut_off)} cut off, {applied} of those applied"
    )


def test_sigterm_finishes_the_requests_in_flight(storage, bundles, tmp_path):
    with Replica(tmp_path / "log", bundle=",".join(bundles[:2]), **storage) as replica, Client(replica.port) as api:
        api.teach("sam", dialogues())
        with ThreadPoolExecutor(1) as pool:
            replies = pool.submit(api.predict, "sam", texts=["hello"] * 128)
            wait_until(lambda: "memiml_queue_depth 0.0" not in api.get("/metrics").text)
            replica.process.terminate()
            assert len(replies.result()) == 128
        replica.process.join(60)
        assert replica.process.exitcode == 0


def test_sigterm_closes_the_store_even_beside_a_stalled_upload(bundles, tmp_path):
    settings = {"bundle": ",".join(bundles[:2]), "data_dir": tmp_path / "store"}
    with (
        Replica(tmp_path / "log", patches={"memiml_app.http.server.SHUTDOWN_SECONDS": 1}, **settings) as replica,
        Client(replica.port) as api,
        socket.create_connection(("127.0.0.1", replica.port)) as stalled,
    ):
        stalled.sendall(b"POST /tasks/a/support HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        api.teach("shop", reviews(4))
        replica.process.terminate()
        replica.process.join(15)  # Less than the upload would take to be refused.
        assert replica.process.exitcode == 0
    with closing(sqlite3.connect(shutil.copy(tmp_path / "store/tasks.sqlite3", tmp_path))) as alone:
        assert alone.execute("SELECT count(*) FROM examples").fetchone() == (4,)
