import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from support.servers import Client, Replica, wait_until
from support.tiny_data import dialogues, reviews

BATCH = 5


def batch(writer, number):
    return [
        example | {"id": f"{writer}-{number}-{row}"} for row, example in enumerate(reviews(BATCH, f"{writer}/{number}"))
    ]


def test_no_acknowledged_write_is_lost_and_none_is_half_applied(request, storage, bundles, tmp_path, full):
    kills, rng, stop = 100 if full else 3, random.Random(0), threading.Event()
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

    settings = {"bundle": ",".join(bundles[:2]), "precision": "fp32", **storage}
    with Replica(tmp_path / "log", **settings) as replica, ThreadPoolExecutor(4) as pool:
        victims = [replica, *([request.getfixturevalue("redis_server")] if "redis_url" in storage else [])]
        writers = [pool.submit(write, replica.port, writer) for writer in range(4)]
        try:
            for victim in itertools.islice(itertools.cycle(victims), kills):
                wanted = len(acknowledged) + 3
                wait_until(lambda wanted=wanted: len(acknowledged) >= wanted or any(w.done() for w in writers))
                time.sleep(rng.uniform(0, 0.1))
                victim.kill()
                victim.start()
        finally:
            stop.set()
        for writer in writers:
            writer.result()
        stored = Counter()
        with Client(replica.port) as api:
            for task in api.ok("GET", "/tasks?limit=1000")["tasks"]:
                examples = api.ok("GET", f"/tasks/{task['task']}/support?limit=1000")["examples"]
                assert (len(examples), Counter(e["label"] for e in examples)) == (task["total"], task["labels"])
                stored.update((task["task"], example["id"].rpartition("-")[0]) for example in examples)
                assert api.predict(task["task"], text="a")
    assert set(acknowledged) <= stored.keys() <= {*acknowledged, *cut_off}
    assert set(stored.values()) == {BATCH}
    assert cut_off
    applied = len(stored) - len(acknowledged)
    print(
        f"\n{kills} kills: {len(acknowledged)} writes acknowledged, {len(cut_off)} cut off, of which {applied} applied"
    )


def test_sigterm_finishes_the_requests_in_flight(storage, bundles, tmp_path):
    with Replica(tmp_path / "log", bundle=",".join(bundles[:2]), **storage) as replica, Client(replica.port) as api:
        api.teach("sam", dialogues())
        with ThreadPoolExecutor(1) as pool:
            replies = pool.submit(api.predict, "sam", texts=["hello"] * 128)
            wait_until(lambda: "memiml_queue_depth 32.0" in api.get("/metrics").text)
            replica.process.terminate()
            assert len(replies.result()) == 128
        replica.process.join(60)
        assert replica.process.exitcode == 0
