"""What one tenant may use. The limits on one request's fields are in test_bad_input.py."""

import resource
import threading

import psutil

from memiml_app import limits
from support.servers import Client, Replica, serving, wait_until
from support.tiny_data import reviews

ONE, TWO = ({"Authorization": f"Bearer {secret}"} for secret in ("one", "two"))
KEYS = "acme:one,zen:two"


def test_a_tenant_past_its_rate_or_its_tasks_is_refused_and_others_are_not(bundles, tmp_path):
    with serving(bundle=bundles, data_dir=tmp_path, api_keys=KEYS, rate_limit=0.01) as api:
        responses = [api.get("/tasks", headers=headers) for headers in (ONE, ONE, TWO)]
        assert [response.status_code for response in responses] == [200, 429, 200]
        assert responses[1].headers["Retry-After"] == "1"
    with serving(bundle=bundles, data_dir=tmp_path, api_keys=KEYS, max_tasks=2) as api:

        def create(task, headers=ONE):
            return api.post(f"/tasks/{task}/support", json={"examples": reviews(2)}, headers=headers).status_code

        assert [create("a"), create("b"), create("c"), create("b"), create("c", TWO)] == [200, 200, 413, 200, 200]
        api.ok("DELETE", "/tasks/a", headers=ONE)
        assert create("c") == 200


def test_a_task_past_its_bytes_takes_no_more(shared_api, monkeypatch):
    shared_api.teach("shop", reviews(4))
    monkeypatch.setattr(limits, "BYTES_PER_TASK", 600)
    assert shared_api.post("/tasks/shop/support", json={"examples": reviews(9)}).status_code == 413
    assert shared_api.teach("shop", reviews(4))["total"] == 4


def test_a_tenants_bodies_in_hand_are_bounded(shared_api, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES_AT_ONCE", 500)
    monkeypatch.setattr(limits, "SMALL_BODY_BYTES", 500)
    for count, status in [(9, 200), (30, 429), (9, 200)]:
        assert shared_api.post("/tasks/held/support", json={"examples": reviews(count)}).status_code == status


def test_a_full_queue_gives_429_while_the_event_loop_stays_free(bundles, tmp_path):
    release = threading.Event()

    def stuck():
        release.wait(60)
        yield None

    with serving(bundle=bundles, data_dir=tmp_path, queue_size=1) as api:
        api.teach("shop", reviews(4))
        job = api.on_loop(lambda: api.service.scheduler.submit("default", stuck()))
        try:
            busy = api.post("/tasks/shop/predict", json={"text": "a"})
            assert (busy.status_code, busy.headers["Retry-After"]) == (429, "1")
            assert api.post("/tasks/shop/support", json={"examples": reviews(6)}).status_code == 429
            assert api.ok("GET", "/tasks/shop")["total"] == 4
        finally:
            release.set()
        wait_until(job.done)
        assert api.predict("shop", text="a")


def test_the_worst_bodies_are_refused_under_a_cap_on_memory_and_time(bundles, tmp_path):
    size, marks = limits.BODY_BYTES - 100, limits.JSON_MARKS // 2 - 100
    bodies = [
        b"[" * size,
        b'{"examples": [' + b"{}," * (size // 3) + b"{}]}",
        b'{"examples": [' + b"{}," * marks + b"{}]}",
        b'{"examples": [{"messages": [' + b"{}," * marks + b"{}]}]}",
        b'{"examples": [{"text": "a", "labels": [' + b"[]," * marks + b"[]]}]}",
        b"{" + b",".join(b'"%d": 0' % number for number in range(marks)) + b"}",
        b'{"examples": [{"label": "a", "text": "' + b"a" * size + b'"}]}',
        b'{"examples": [{"text": "a", "label": ' + b"9" * size + b"}]}",
    ]
    with (
        Replica(tmp_path / "log", bundle=",".join(bundles[:2]), data_dir=tmp_path) as replica,
        Client(replica.port) as api,
    ):
        api.teach("shop", reviews(4))
        pid = replica.process.pid
        resource.prlimit(pid, resource.RLIMIT_AS, (psutil.Process(pid).memory_info().vms + 2**29,) * 2)
        for body in bodies:
            response = api.post(
                "/tasks/shop/support", content=body, headers={"Content-Type": "application/json"}, timeout=20
            )
            assert response.status_code in (413, 422), body[:50]
        assert api.predict("shop", text="a")
