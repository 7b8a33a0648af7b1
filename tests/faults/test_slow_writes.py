"""What happens to a task while a write to it is under way, or after its store is put back in time."""

import json
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest

from memiml_app.service import derived, teaching
from support.servers import serving, wait_until
from support.tiny_data import reviews


@pytest.fixture
def slow(monkeypatch):
    """While `is_on`, a teach's encoding goes on until `done` is set."""
    slow = SimpleNamespace(is_on=False, started=threading.Event(), done=threading.Event(), steps=0)
    encode = derived.check_and_encode

    def held_up(*arguments):
        if slow.is_on:
            slow.is_on = False
            slow.started.set()
            while not slow.done.wait(0.002):
                slow.steps += 1
                yield None
        return (yield from encode(*arguments))

    monkeypatch.setattr(derived, "check_and_encode", held_up)
    yield slow
    slow.done.set()


@pytest.mark.parametrize("event", ["expires", "is erased", "is erased and made again"])
def test_a_slow_teach_does_not_bring_back_a_task(api, slow, event):
    api.ok("PUT", "/tasks/t", {"kind": "classification", "ttl_seconds": 2 if event == "expires" else None})
    slow.is_on = True
    with ThreadPoolExecutor(1) as pool:
        taught = pool.submit(api.post, "/tasks/t/support", json={"examples": reviews(6)})
        assert slow.started.wait(60)
        if event != "expires":
            api.ok("DELETE", "/tasks/t")
        wait_until(lambda: api.get("/tasks/t").status_code == 404)
        if "again" in event:
            api.teach("t", reviews(2))
        slow.done.set()
        assert (taught.result().status_code, "erased or expired" in taught.result().text) == (409, True)
    assert [task["total"] for task in api.ok("GET", "/tasks")["tasks"]] == [2] * ("again" in event)


def test_a_teach_stops_when_its_client_leaves(api, slow):
    slow.is_on = True
    with pytest.raises(httpx.ReadTimeout):
        api.post("/tasks/t/support", json={"examples": reviews(6)}, timeout=1)
    wait_until(lambda: api.service.scheduler.load == 0, 20)
    time.sleep(0.1)
    steps = slow.steps
    time.sleep(0.1)
    assert (slow.steps, slow.started.is_set(), api.get("/tasks/t").status_code) == (steps, True, 404)


def test_a_restore_cannot_make_a_replica_answer_from_what_it_undid(request, storage, bundles, tmp_path):
    def copy(source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)

    with serving(bundle=bundles, **storage) as one, serving(bundle=bundles, **storage) as two:
        one.teach("t", reviews(4))
        if "data_dir" in storage:
            copy(storage["data_dir"] / "tasks.sqlite3", tmp_path / "backup")
        else:
            redis = request.getfixturevalue("redis_server")
            wait_until(lambda: not redis.client.info()["aof_rewrite_in_progress"])
            shutil.copytree(redis.folder, tmp_path / "backup")
        undone = one.teach("t", [{"text": "zanzibar", "label": "x"}])["revision"]
        assert "x" in two.predict("t", text="a")[0]["scores"]
        if "data_dir" in storage:
            copy(tmp_path / "backup", storage["data_dir"] / "tasks.sqlite3")
        else:
            redis.kill()
            shutil.rmtree(redis.folder)
            shutil.copytree(tmp_path / "backup", redis.folder)
            redis.start()
        assert one.teach("t", [{"text": "marmalade", "label": "y"}])["revision"] != undone
        answer = two.predict("t", text="zanzibar", evidence=True)[0]
        assert (answer["scores"].keys(), "zanzibar" in json.dumps(answer)) == ({"positive", "negative", "y"}, False)


def test_erasing_a_task_stops_an_adaptation_that_nobody_waits_for(api, monkeypatch):
    monkeypatch.setattr(teaching, "_ADAPTING_SECONDS", 0.2)
    monkeypatch.setattr(derived, "rebuild", lambda *_: (time.sleep(0.002) for _ in range(60_000)))
    api.teach("t", reviews(4))
    wait_until(lambda: api.service.scheduler.load == 1, 20)
    api.ok("DELETE", "/tasks/t")
    wait_until(lambda: api.service.scheduler.load == 0, 20)
