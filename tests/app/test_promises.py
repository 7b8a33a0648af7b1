"""The five promises in docs/api.md, on both stores."""

import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from memiml_app.service import derived
from support.servers import serving, serving_process
from support.tiny_data import dialogues, reviews

TEXTS = [example["text"] for example in reviews(12, seed=5)]
QUESTIONS = ["what do you do ?", "where do you live ?", "hello"]
SECRET = "zanzibar marmalade"


def answers(api, task="shop", texts=TEXTS):
    return [prediction["scores"] for prediction in api.predict(task, texts=texts)]


def close_to(expected):
    return [pytest.approx(scores, abs=1e-3) for scores in expected]


def everything_stored(storage):
    if "data_dir" in storage:
        return b"".join(path.read_bytes() for path in storage["data_dir"].iterdir())
    client = redis.Redis.from_url(storage["redis_url"])
    readers = {
        b"hash": client.hvals,
        b"zset": lambda key: client.zrange(key, 0, -1),
        b"string": lambda key: [client.get(key)],
    }
    return b"".join(key + b"".join(readers[client.type(key)](key)) for key in client.scan_iter())


DATED = [example | {"time": f"2026-01-0{day}"} for day, example in enumerate(dialogues(count=5), start=1)]


GUIDED = [
    *reviews(10),
    {"label": "positive", "description": "great , lovely"},
    {"label": "weather", "description": ""},
    {"text": "the lamp is great , the chair is poor", "aspect": "chair", "label": "negative"},
    *({"unlabelled": example["text"]} for example in reviews(50)[6:]),
]
"""Every type of example for labels. Some of the unlabelled texts are also taught."""


@pytest.mark.parametrize(
    ("examples", "texts"),
    [(reviews(90), TEXTS), (GUIDED, TEXTS), (list({str(e["messages"]): e for e in DATED}.values()), QUESTIONS)],
)
def test_1_answers_do_not_depend_on_how_the_examples_came(api, examples, texts):
    api.teach("at-once", examples)
    detour = api.teach("piecemeal", [{"fact": "a"} if "messages" in examples[0] else {"text": "a", "label": "c"}])
    shuffled = random.Random(0).sample(examples, len(examples))
    for part in (shuffled[:1], shuffled[1:3], shuffled[2:20], shuffled[19:] or shuffled):
        api.teach("piecemeal", part)
    api.ok("DELETE", f"/tasks/piecemeal/support/{detour['ids'][0]}")
    assert api.predict("piecemeal", texts=texts, evidence=True) == api.predict("at-once", texts=texts, evidence=True)
    if examples is GUIDED:
        for route, field in (("next", "examples"), ("report", "accuracy_interval")):
            assert api.ok("GET", f"/tasks/piecemeal/{route}")[field] == api.ok("GET", f"/tasks/at-once/{route}")[field]


def test_1_answers_do_not_depend_on_the_batch_other_tasks_the_cache_or_the_replica(api, storage, bundles):
    for number in range(4):
        api.teach(f"shop{number}", reviews(10, seed=number) if number else GUIDED)
        api.teach(f"user{number}", dialogues(f"job {number}"))
    expected = [(answers(api, f"shop{n}"), api.predict(f"user{n}", texts=QUESTIONS)) for n in range(4)]
    with serving(bundle=bundles, cache_mb=0, **storage) as uncached, ThreadPoolExecutor(16) as pool:
        for replica in (api, uncached):
            labels = [[pool.submit(answers, replica, f"shop{n}", [text]) for text in TEXTS] for n in range(4)]
            replies = [[pool.submit(replica.predict, f"user{n}", text=text) for text in QUESTIONS] for n in range(4)]
            for n in range(4):
                assert [future.result()[0] for future in labels[n]] == close_to(expected[n][0])
                assert [future.result()[0] for future in replies[n]] == close_to(expected[n][1])
            batches = replica.service.metrics.batch_size.collect()[0].samples
            alone, total = batches[0].value, next(s.value for s in batches if s.name.endswith("_count"))
            assert alone < total  # Some requests did share a pass.


def test_2_every_replica_reads_a_write_at_once_and_whole(api, storage, bundles):
    """Each write adds a label, so an answer's labels say which revision it came from."""
    base = api.teach("shop", reviews(4))
    with serving(bundle=bundles, **storage) as other, ThreadPoolExecutor(6) as pool:

        def write_then_read(number):
            writer, reader = (api, other) if number % 2 else (other, api)
            field = "text" if number % 3 else "description"
            taught = writer.teach("shop", [{field: f"lamp {number}", "label": f"label {number}"}])
            return taught, reader.ok("POST", "/tasks/shop/predict", {"texts": TEXTS * 4})

        results = list(pool.map(write_then_read, range(12)))
    labels_at = {taught["revision"]: 2 + taught["total"] - base["total"] for taught, _ in results}
    assert sorted(labels_at.values()) == list(range(3, 15))
    for number, (_, answer) in enumerate(results):
        for prediction in answer["predictions"]:
            assert f"label {number}" in prediction["scores"]
            assert len(prediction["scores"]) == labels_at[answer["revision"]]


@pytest.mark.parametrize(
    ("examples", "secret"),
    [
        (reviews(4), {"text": SECRET, "label": "negative"}),
        (reviews(4), {"text": "the lamp", "aspect": SECRET, "label": "negative"}),
        (reviews(4), {"label": "negative", "description": SECRET}),
        (GUIDED, {"unlabelled": SECRET}),
        (dialogues(), {"fact": SECRET}),
    ],
)
def test_3_a_deleted_example_leaves_no_trace(api, storage, bundles, examples, secret):
    api.teach("t", examples)
    never_taught = api.predict("t", text=SECRET, evidence=True)
    api.teach("t", [secret | {"id": "secret"}])
    with serving(bundle=bundles, **storage) as other:
        assert other.predict("t", text=SECRET, evidence=True) != never_taught
        assert SECRET.encode() in everything_stored(storage)
        api.ok("DELETE", "/tasks/t/support/secret")
        for replica in (api, other):
            assert replica.predict("t", text=SECRET, evidence=True) == never_taught
    assert SECRET.encode() not in everything_stored(storage)


def test_3_a_deleted_task_leaves_nothing_and_its_id_starts_clean(api, storage):
    first = api.teach("somebody", [{"text": SECRET, "label": "x"}, *reviews(3)])
    api.ok("DELETE", "/tasks/somebody")
    assert api.service.states.cache.nbytes == 0
    assert SECRET.encode() not in everything_stored(storage)
    assert b"somebody" not in everything_stored(storage)
    assert api.post("/tasks/somebody/predict", json={"text": "a"}).status_code == 404
    assert api.teach("somebody", reviews(4))["revision"] != first["revision"]
    assert answers(api, "somebody")[0].keys() == {"positive", "negative"}


def test_3_a_task_erased_while_its_state_loads_does_not_enter_the_cache(api, monkeypatch):
    api.teach("somebody", reviews(4))
    api.on_loop(lambda: api.service.states.cache.drop(("default", "somebody")))
    loading, erased, restore = threading.Event(), threading.Event(), derived.restore

    def held_up(*arguments):
        loading.set()
        erased.wait(60)
        return (yield from restore(*arguments))

    monkeypatch.setattr(derived, "restore", held_up)
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(answers, api, "somebody")
        assert loading.wait(60)
        api.ok("DELETE", "/tasks/somebody")
        erased.set()
        assert asked.result()
    assert api.service.states.cache.nbytes == 0


def test_4_what_was_acknowledged_survives_kill_9(request, storage, bundles):
    arguments = [part for name, value in storage.items() for part in (f"--{name.replace('_', '-')}", value)]
    with serving_process(*arguments, "--bundle", bundles[0], "--bundle", bundles[1]) as api:
        api.teach("shop", GUIDED)
        api.teach("sam", dialogues())
        before = answers(api), api.predict("sam", texts=QUESTIONS)
        last = api.teach("last", reviews(6))
    if "redis_url" in storage:
        request.getfixturevalue("redis_server").kill()
        request.getfixturevalue("redis_server").start()
    with serving(bundle=bundles, **storage) as api:
        assert (answers(api), api.predict("sam", texts=QUESTIONS)) == (close_to(before[0]), close_to(before[1]))
        assert api.ok("GET", "/tasks/last")["revision"] == last["revision"]
        assert len(api.ok("GET", "/tasks/last/support")["examples"]) == 6


def test_5_tasks_adapt_again_after_a_model_upgrade(api, storage, bundles, upgraded_bundle):
    api.teach("shop", GUIDED)
    old = answers(api)
    with serving(bundle=(str(upgraded_bundle), bundles[1]), **storage) as upgraded:
        upgraded.teach("fresh", GUIDED)
        assert answers(upgraded) == close_to(answers(upgraded, "fresh")) != old
        # Side by side, each replica keeps to its own model, whichever took the last write.
        for number, (writer, reader) in enumerate([(api, upgraded), (upgraded, api)] * 2):
            writer.teach("both", reviews(6 + number))
            reader.teach(f"alone{number}", reviews(6 + number))
            assert answers(reader, "both") == close_to(answers(reader, f"alone{number}")) != answers(writer, "both")
    with serving(bundle=bundles, **storage) as rolled_back:
        assert answers(rolled_back) == close_to(old)


def test_a_stored_state_is_loaded_without_adapting_and_a_damaged_one_is_rebuilt(api, storage, bundles, monkeypatch):
    api.teach("shop", reviews(10))
    with serving(bundle=bundles, cache_mb=0, **storage) as other:
        with monkeypatch.context() as patched:
            patched.delattr("memiml_app.service.derived.rebuild")
            assert answers(other) == answers(api)
        if "data_dir" in storage:
            db = sqlite3.connect(storage["data_dir"] / "tasks.sqlite3")
            db.executescript("UPDATE states SET state = x'00'; UPDATE examples SET features = x'00'")
            db.close()
        else:
            client = redis.Redis.from_url(storage["redis_url"])
            client.setrange(*client.keys("*:state:*"), 200, b"damage")
        assert answers(other) == answers(api)
