"""Searching examples and tasks, and writes that hold only if the task is as its caller saw it."""

import threading

import pytest

from memiml_app import limits
from memiml_app.http.routes import context
from memiml_app.service import browsing
from memiml_app.store import redis
from support.tiny_data import dialogue, reviews


def pages(api, path, field, **query):
    found, cursor = [], ""
    while cursor is not None:
        page = api.ok("GET", path, params={"cursor": cursor, **query})
        found.append([item.get("id") or item["task"] for item in page[field]])
        cursor = page["next"]
    return found


def test_examples_are_found_by_text_label_and_type(api, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_SIZE", 3)
    rows = {
        "a": {"text": 'Große "Straße"\n100%', "label": "text"},
        "b": {"text": "oslo", "aspect": "GROSSE", "label": "town"},
        "c": {"unlabelled": "große"},
        "d": {"label": "town", "description": "grosse"},
    }
    api.teach("t", [*reviews(10), *(row | {"id": id} for id, row in rows.items())])
    api.teach("tags", [{"id": "a", "text": "x", "labels": ["pets", "towns"]}, {"text": "y", "labels": ["pet"]}])
    api.teach("sam", [dialogue("Any PETS ?", "a dog") | {"id": "a"}, {"id": "b", "fact": "no pets"}, {"fact": "c"}])
    for task, query, expected in [
        ("t", {"q": "gROSSE", "limit": 2}, [["a", "b"], ["c", "d"]]),
        ("t", {"q": '"\n100%'}, [["a"]]),
        ("t", {"q": "text"}, [[]]),
        ("t", {"label": "town"}, [["b", "d"]]),
        ("t", {"label": "town", "q": "oslo"}, [["b"]]),
        ("t", {"type": "unlabelled"}, [["c"]]),
        ("t", {"type": "declaration"}, [["d"]]),
        ("tags", {"label": "pets"}, [["a"]]),
        ("sam", {"q": "pets"}, [["a", "b"]]),
    ]:
        assert pages(api, f"/tasks/{task}/support", "examples", **query) == expected, query


def test_tasks_are_found_by_part_of_their_id(api, monkeypatch):
    monkeypatch.setattr(redis, "_ROWS_AT_ONCE", 1)
    ids = sorted(f"{name}{number}" for name in ("Shop_", "shopX", "user.") for number in range(12))
    for id in ids:
        api.ok("PUT", f"/tasks/{id}", {"kind": "classification"})
    for q in ("", "sHOP", "p_", "1", "%", "nobody"):
        found = pages(api, "/tasks", "tasks", q=q, limit=5)
        assert [id for page in found for id in page] == [id for id in ids if q.lower() in id.lower()]
        assert all(len(page) == 5 for page in found[:-1])


def test_a_page_ends_at_its_size_in_bytes(shared_api, monkeypatch):
    monkeypatch.setattr(browsing, "PAGE_BYTES", 1000)
    for number in range(3):
        shared_api.teach(f"wide{number}", [{"id": x, "text": "lamp " * 120, "label": x * 200} for x in "abc"])
    assert pages(shared_api, "/tasks", "tasks", q="wide") == [["wide0"], ["wide1"], ["wide2"]]
    assert pages(shared_api, "/tasks/wide0/support", "examples", q="lamp") == [["a"], ["b"], ["c"]]


WRITES = [
    ("POST", "/support", {"json": {"examples": reviews(1, seed=1)}}),
    ("POST", "/upload?name=.csv", {"content": "text,label\noslo,positive\n"}),
    ("POST", "/import", {"content": '{"kind": "classification", "total": 1}\n{"unlabelled": "lima"}'}),
    ("POST", "/relabel", {"json": {"from": "positive", "to": "good"}}),
    ("PUT", "", {"json": {"kind": "classification", "model": "tiny-dmin"}}),
    ("DELETE", "/support/first", {}),
    ("DELETE", "", {}),
]


def test_every_write_can_be_held_to_a_revision(api):
    old = api.teach("t", [{"id": "first", "text": "a", "label": "b"}])["revision"]
    api.teach("t", reviews(2))
    for method, path, body in WRITES:
        before = api.ok("GET", "/tasks/t")
        assert api.request(method, f"/tasks/t{path}", headers={"If-Match": old}, **body).status_code == 412
        assert api.ok("GET", "/tasks/t") == before
        assert api.request(
            method, f"/tasks/t{path}", headers={"If-Match": f'"{before["revision"]}"'}, **body
        ).is_success
        old = before["revision"]
    for method, path, body in WRITES:
        assert api.request(method, f"/tasks/t{path}", headers={"If-Match": "*"}, **body).status_code == 412
    creating = {"json": {"kind": "dialogue"}, "headers": {"If-None-Match": "*"}}
    assert [api.put("/tasks/t", **creating).status_code for _ in range(2)] == [200, 412]


def test_an_edit_cannot_bring_back_a_deleted_example(shared_api):
    first, second, third = shared_api.teach("edited", reviews(3))["ids"]
    edit = {"examples": [{"id": first, "text": "oslo", "label": "town"}], "remove": [second], "only_existing": True}
    done = shared_api.ok("POST", "/tasks/edited/support", edit)
    assert [done[name] for name in ("new_ids", "replaced", "removed", "total")] == [[], 1, 1, 2]
    shared_api.ok("POST", "/tasks/edited/support", {"examples": [], "remove": [first, first, "never"]})
    for task in ("edited", "erased"):
        assert shared_api.post(f"/tasks/{task}/support", json=edit | {"remove": []}).status_code == 412
    assert pages(shared_api, "/tasks/edited/support", "examples") == [[third]]
    assert shared_api.post("/tasks/erased/support", json={"examples": [], "remove": [first]}).status_code == 404


def test_the_voices_name_is_kept_and_exported(shared_api):
    log = "sender,message\nKim,any pets ?\nSam,i have a dog .\n"
    shared_api.ok("POST", "/tasks/voiced/upload?name=.csv&me=Sam", content=log)
    export = shared_api.get("/tasks/voiced/export").content
    assert shared_api.ok("POST", "/tasks/voiced-too/import", content=export)["voice"] == "Sam"
    assert shared_api.ok("PUT", "/tasks/voiced", {"voice": None})["voice"] is None


@pytest.mark.parametrize("fault", [{"label": ""}, {"text": "a" * 100_001}, {"lable": "b"}])
def test_a_large_body_is_read_off_the_event_loop_and_refused_as_a_small_one_is(shared_api, monkeypatch, fault):
    threads, parse = [], context.parse_json
    monkeypatch.setattr(context, "parse_json", lambda body: threads.append(threading.get_ident()) or parse(body))
    answers = []
    for small in (2**30, 0):
        monkeypatch.setattr(limits, "SMALL_BODY_BYTES", small)
        answers.append(shared_api.post("/tasks/big/support", json={"examples": [reviews(1)[0] | fault]}))
    assert len({(answer.status_code, answer.text) for answer in answers}) == 1
    assert answers[0].status_code in (413, 422)
    assert threads[0] == shared_api.on_loop(threading.get_ident) != threads[1]
