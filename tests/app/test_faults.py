import threading

import pytest

from memiml_app.errors import StoreError
from support.servers import RedisServer, serving, wait_until
from support.tiny_data import reviews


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
        api.teach("shop", reviews(4))
        redis_server.client.config_set("maxmemory", 1)
        assert api.post("/tasks/shop/support", json={"examples": reviews(6)}).status_code == 503
        assert len(api.ok("GET", "/tasks/shop/support")["examples"]) == api.ok("GET", "/tasks/shop")["total"] == 4
        assert api.predict("shop", text="a")
        api.ok("DELETE", "/tasks/shop")


@pytest.mark.parametrize(
    "options", [(), ("--appendonly", "yes", "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")]
)
def test_a_redis_that_can_lose_data_needs_the_operators_word(tmp_path, bundles, options):
    with RedisServer(tmp_path, options) as server:
        with pytest.raises(StoreError, match="--disposable"), serving(bundle=bundles, redis_url=server.url):
            pass
        with serving(bundle=bundles, redis_url=server.url, disposable=True) as api:
            assert api.teach("shop", reviews(2))["total"] == 2


def test_a_full_queue_gives_429_while_the_event_loop_stays_free(bundles, tmp_path):
    release = threading.Event()

    def stuck():
        release.wait(60)
        yield None

    with serving(bundle=bundles, data_dir=tmp_path, queue_size=1) as api:
        api.teach("shop", reviews(4))
        job = api.on_loop(lambda: api.service.scheduler.submit(stuck()))
        try:
            busy = api.post("/tasks/shop/predict", json={"text": "a"})
            assert (busy.status_code, busy.headers["Retry-After"]) == (429, "1")
            assert api.post("/tasks/shop/support", json={"examples": reviews(6)}).status_code == 429
            assert api.ok("GET", "/tasks/shop")["total"] == 4
        finally:
            release.set()
        wait_until(job.done)
        assert api.predict("shop", text="a")
