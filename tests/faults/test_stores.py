"""A store that is stopped, slow, full or cut off: a prompt 503, then recovery with no restart."""

import os
import resource
import signal
from pathlib import Path

import pytest

from memiml_app.errors import StoreError
from memiml_app.store import redis_link
from support.redis_servers import DURABLE, RedisServer, lossy_link, redis_cluster
from support.servers import Client, Replica, program, serving, wait_until
from support.tiny_data import reviews


def teaching(api, count):
    return api.post("/tasks/shop/support", json={"examples": reviews(count)}).status_code


def test_a_stopped_redis_gives_503_until_it_is_back(redis_server, bundles):
    with serving(bundle=bundles, redis_url=redis_server.url) as api:
        api.teach("shop", reviews(4))
        redis_server.kill()
        assert api.get("/health").status_code == 200
        assert api.get("/ready").status_code == 503
        assert api.post("/tasks/shop/predict", json={"text": "a"}).status_code == 503
        assert api.post("/tasks/shop/support", json={"examples": reviews(6)}).status_code == 503
        redis_server.start()
        assert api.get("/ready").status_code == 200
        assert api.teach("shop", reviews(6))["added"] == 2


def test_a_full_redis_refuses_writes_whole_and_still_predicts_and_erases(redis_server, bundles):
    with serving(bundle=bundles, redis_url=redis_server.url) as api:
        ids = api.teach("shop", reviews(4))["ids"]
        redis_server.client.config_set("maxmemory", 1)
        assert api.post("/tasks/shop/support", json={"examples": reviews(6)}).status_code == 503
        assert len(api.ok("GET", "/tasks/shop/support")["examples"]) == api.ok("GET", "/tasks/shop")["total"] == 4
        assert api.predict("shop", text="a")
        assert api.get("/ready").status_code == 503
        api.ok("DELETE", f"/tasks/shop/support/{ids[0]}")
        assert api.ok("POST", "/tasks/shop/predict", {"text": "a"})  # Adapted again, with nowhere to save the state.
        assert len(api.get("/tasks/shop/export").text.splitlines()) == 1 + 3
        api.ok("DELETE", "/tasks/shop")
        redis_server.client.config_set("maxmemory", 0)
        assert (api.get("/ready").status_code, teaching(api, 6)) == (200, 200)


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--appendonly", "yes", "--appendfsync", "everysec"),
        (*DURABLE, "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"),
    ],
)
def test_a_redis_that_can_lose_data_needs_the_operators_word(tmp_path, bundles, options):
    with RedisServer(tmp_path, options) as server:
        with pytest.raises(StoreError, match="--disposable"), serving(bundle=bundles, redis_url=server.url):
            pass
        with serving(bundle=bundles, redis_url=server.url, disposable=True) as api:
            assert api.teach("shop", reviews(2))["total"] == 2


def test_a_frozen_redis_gives_503_at_the_time_out(redis_server, bundles, monkeypatch):
    monkeypatch.setattr(redis_link, "TIMEOUT_SECONDS", 0.5)
    with serving(bundle=bundles, redis_url=redis_server.url) as api:
        api.teach("shop", reviews(4))
        redis_server.process.send_signal(signal.SIGSTOP)
        assert (teaching(api, 6), api.get("/ready").status_code, api.get("/health").status_code) == (503, 503, 200)
        redis_server.process.send_signal(signal.SIGCONT)
        assert (api.get("/ready").status_code, api.teach("shop", reviews(6))["added"]) == (200, 2)


def test_a_write_whose_reply_is_lost_applies_once(redis_server, bundles):
    with lossy_link(redis_server) as link, serving(bundle=bundles, redis_url=link.url) as api:
        first = api.teach("shop", reviews(4))["revision"]
        link.lose = b"write_record"  # A word in the script that commits.
        assert teaching(api, 6) == 503
        applied, retried = api.ok("GET", "/tasks/shop"), api.teach("shop", reviews(6))
        assert (applied["total"], first[-2:], applied["revision"][-2:]) == (6, "-1", "-2")
        assert (retried["added"], retried["revision"]) == (0, applied["revision"])
        assert api.predict("shop", text="a")


def test_a_cluster_that_loses_a_node_fails_ready_until_it_is_back(bundles, tmp_path):
    with redis_cluster(tmp_path) as cluster, serving(bundle=bundles, redis_url=cluster.url) as api:
        for number in range(12):
            api.teach(f"shop{number}", reviews(4))
        assert all(node.client.dbsize() for node in cluster.nodes)
        cluster.nodes[1].kill()
        assert api.get("/ready").status_code == 503
        assert {api.get(f"/tasks/shop{number}").status_code for number in range(12)} - {200} == {503}
        cluster.nodes[1].start()
        wait_until(lambda: api.get("/ready").is_success and api.get("/tasks").is_success)
        assert [task["total"] for task in api.ok("GET", "/tasks")["tasks"]] == [4] * 12


def test_a_full_disk_refuses_writes_whole_until_there_is_room(bundles, tmp_path):
    """A limit on the size of the process's files stands in for the disk."""
    with Replica(tmp_path / "log", bundle=",".join(bundles), data_dir=tmp_path) as replica, Client(replica.port) as api:
        api.teach("shop", reviews(4))
        largest = max(path.stat().st_size for path in tmp_path.glob("tasks.*"))
        resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (largest, resource.RLIM_INFINITY))
        assert (teaching(api, 600), api.get("/ready").status_code) == (503, 503)
        assert len(api.ok("GET", "/tasks/shop/support")["examples"]) == api.ok("GET", "/tasks/shop")["total"] == 4
        assert api.predict("shop", text="a")
        resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert (api.get("/ready").status_code, api.teach("shop", reviews(600))["added"]) == (200, 596)


def test_beside_its_guard_redis_outlives_a_full_disk(bundles, tmp_path):
    """Redis and its guard share a disk of 16 MB, which is mounted for them alone."""
    guard = Path(__file__).parents[2] / "docker/guard-redis-disk"
    script = f'mount -t tmpfs -o size=16m disk "$0" || exit; REDIS_SPARE_MB=4 sh "{guard}" 1gb -p $5 & exec "$@"'
    wrapper = program("setsid"), program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, tmp_path
    with RedisServer(tmp_path, wrapper=wrapper) as server, serving(bundle=bundles, redis_url=server.url) as api:
        try:
            api.teach("shop", reviews(4))
            api.teach("other", reviews(4))
            (filler := Path(f"/proc/{server.process.pid}/root{tmp_path}/filler")).write_bytes(bytes(13 * 2**20))
            wait_until(lambda: api.get("/ready").status_code == 503, 20)
            too_large = [{"text": f"{number} lamp".ljust(99_000), "label": "positive"} for number in range(40)]
            assert api.post("/tasks/shop/support", json={"examples": too_large}).status_code == 503
            assert api.predict("shop", text="a")
            api.ok("DELETE", "/tasks/other")
            filler.unlink()
            wait_until(lambda: api.get("/ready").is_success, 20)
            assert (teaching(api, 6), server.client.config_get("maxmemory")) == (200, {"maxmemory": str(2**30)})
        finally:
            os.killpg(server.process.pid, signal.SIGKILL)
