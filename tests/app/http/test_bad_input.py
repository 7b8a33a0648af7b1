"""Bad input gets a 4xx that names the cause, and changes nothing."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memiml_app import limits
from support.tiny_data import dialogues, reviews

JSON = {"Content-Type": "application/json"}
FINE = {"text": "fine", "label": "new"}
SUPPORT, PREDICT = "POST /tasks/shop/support", "POST /tasks/shop/predict"


@pytest.fixture(scope="module")
def api(shared_api):
    shared_api.teach("shop", reviews(4))
    shared_api.teach("sam", dialogues())
    shared_api.teach("single", reviews(1))
    return shared_api


def rows(*examples):
    return {"examples": [FINE, *examples]}


CASES = [
    (SUPPORT, {"examples": []}, 422, "examples"),
    (SUPPORT, rows({"text": "no label"}), 422, "examples[1]: An example needs"),
    (SUPPORT, rows({"text": " ", "label": "a"}), 422, "examples[1].text"),
    (SUPPORT, rows({"text": "a", "label": True}), 422, "examples[1].label"),
    (SUPPORT, rows({"text": "a", "label": float("nan")}), 422, "examples[1].label"),
    (SUPPORT, rows({"text": "\ud800", "label": "a"}), 422, "line 1 column"),
    (SUPPORT, rows({"text": "a", "label": "a", "\ud800": 1}), 422, "line 1 column"),
    (SUPPORT, rows({"text": "a", "label": "a", "weight": 1}), 422, "examples[1].weight"),
    (SUPPORT, rows({"text": "a", "label": "a", "id": "a b"}), 422, "examples[1].id"),
    (SUPPORT, rows({"text": "fine", "label": "other"}), 422, "examples[0] and examples[1]"),
    (SUPPORT, rows({"text": "a", "label": "New "}), 422, "examples[0] and examples[1]"),
    (
        SUPPORT,
        rows({"text": "a", "label": "Positive"}),
        422,
        "examples[1] spell one label as 'positive' and 'Positive'",
    ),
    (SUPPORT, rows({"fact": "a"}), 422, "different kinds"),
    (SUPPORT, rows({"messages": [{"role": "user", "content": "a"}]}), 422, "`assistant`"),
    (SUPPORT, rows({"text": "." * 1_000_000, "label": "a"}), 413, "examples[1].text"),
    (SUPPORT, rows(*[FINE] * limits.EXAMPLES_PER_REQUEST), 413, "10000"),
    (SUPPORT, {"examples": [{"fact": "a"}]}, 409, "is a classification task"),
    (SUPPORT, b"{", 422, "JSON"),
    (SUPPORT, b"", 422, "JSON"),
    (SUPPORT, b"[]", 422, "JSON object"),
    (SUPPORT, b'{"a":' * 30_000, 422, "JSON"),
    (SUPPORT, b'{"examples": [{"text": "%b\\ud800", "label": "a"}]}' % (b"{" * 30_000), 422, "examples[0].text"),
    ("POST /tasks/shop/predict", b"{", 422, "JSON"),
    ("POST /tasks/shop/predict", b"[]", 422, "JSON object"),
    (SUPPORT, b'{"examples": "\xff"}', 422, "UTF-8"),
    (SUPPORT, b"[" * 100_000, 422, "recursion limit"),
    (SUPPORT, b"[" + b"[]," * limits.JSON_MARKS, 413, "commas and brackets"),
    ("POST /tasks/-bad/support", rows(), 422, "id"),
    ("POST /tasks/a%0A/support", rows(), 422, "id"),
    ("POST /tasks/nobody/predict", {"text": "a"}, 404, "no task 'nobody'"),
    ("POST /tasks/single/predict", {"text": "a"}, 409, "two labels"),
    (PREDICT, {}, 422, "exactly one"),
    (PREDICT, {"text": "a", "texts": ["a"]}, 422, "exactly one"),
    (PREDICT, {"txt": "a"}, 422, "txt"),
    (PREDICT, {"messages": [{"role": "user", "content": "a"}]}, 409, "`text`"),
    (PREDICT, {"text": "a", "beams": 2}, 409, "`beams`"),
    (PREDICT, {"text": "a", "stream": True}, 409, "dialogue"),
    ("POST /tasks/sam/predict", {"text": "a", "temperature": float("inf")}, 422, "temperature"),
    ("POST /tasks/sam/predict", {"text": "a", "beams": 2, "temperature": 1}, 422, "`beams`"),
    ("POST /tasks/sam/predict", {"texts": ["a"] * 257}, 413, "256"),
    ("POST /tasks/sam/predict", {"text": "a", "top_k": 2}, 409, "`top_k`"),
    ("POST /tasks/shop/import", b"", 422, "first line"),
    ("POST /tasks/shop/import?replace=1", b'{"kind": "dialogue", "total": 2}\n{"fact": "a"}', 422, "total"),
    ("POST /tasks/shop/import?replace=1", b'{"kind": "dialogue", "total": 1}\n{"fact": ""}', 422, "examples[0].fact"),
    ("POST /tasks/shop/import?replace=1", b'{"kind": "multilabel", "total": 1}\n{"fact": "a"}', 422, "are dialogue"),
    ("POST /tasks/shop/import?replace=1", b'{"kind": "dialogue", "total": 0, "model": "x"}', 422, "choose one"),
    ("POST /tasks/shop/import", b'{"kind": "dialogue", "total": 1}\n{"fact": "a"}', 409, "another id"),
    ("GET /tasks/nobody/export", b"", 404, "no task 'nobody'"),
    ("PUT /tasks/shop", {"kind": "dialogue"}, 409, "kind"),
    ("PUT /tasks/shop", {"model": "tiny-dialogue"}, 422, "tiny-classifier"),
    ("PUT /tasks/shop", {"ttl_seconds": 0}, 422, "ttl_seconds"),
    ("PUT /tasks/new", {}, 422, "kind"),
    ("GET /tasks?limit=0", b"", 422, "limit"),
    ("GET /tasks/sam/report", b"", 409, "dialogue"),
    ("GET /tasks/single/report", b"", 409, "two examples of some label"),
    ("GET /tasks/nobody/support", b"", 404, "no task"),
    ("DELETE /tasks/nobody", b"", 404, "no task"),
    ("DELETE /tasks/shop/support/nobody", b"", 404, "no example"),
]


@pytest.mark.parametrize(("route", "body", "status", "cause"), CASES, ids=[f"{c[2]} {c[3]}" for c in CASES])
def test_refusals(api, route, body, status, cause):
    before = api.ok("GET", "/tasks")
    response = api.request(*route.split(), content=body if isinstance(body, bytes) else json.dumps(body), headers=JSON)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert len(response.text) < 1000
    assert api.ok("GET", "/tasks") == before


def test_a_form_post_is_told_to_send_json(api):
    response = api.post("/tasks/shop/predict", data={"text": "a"})
    assert response.status_code == 422
    assert "Content-Type: application/json" in response.json()["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_huge_body_is_refused(api, chunked):
    body = b" " * (limits.BODY_BYTES + 1)
    response = api.post("/tasks/shop/support", content=iter([body]) if chunked else body, headers=JSON)
    assert response.status_code == 413
    assert "MiB" in response.json()["detail"]


def test_a_task_past_its_limit_takes_no_more(api, monkeypatch):
    monkeypatch.setattr(limits, "EXAMPLES_PER_TASK", 4)
    assert api.post("/tasks/shop/support", json=rows()).status_code == 413
    assert api.teach("shop", reviews(4))["total"] == 4


@settings(max_examples=60)
@given(texts=st.lists(st.text(st.characters(), max_size=30), min_size=2, max_size=2), dialogue=st.booleans())
def test_any_text_is_learned_and_answered_or_refused(api, texts, dialogue):
    api.delete("/tasks/any")
    examples = [
        {"fact": text} if dialogue else {"id": f"i{n}", "text": text, "label": n} for n, text in enumerate(texts)
    ]
    taught = api.post("/tasks/any/support", content=json.dumps({"examples": examples}), headers=JSON)
    is_valid = all(text.strip() and not any("\ud800" <= c <= "\udfff" for c in text) for text in texts)
    assert taught.status_code == (200 if is_valid else 422)
    if is_valid:
        assert len(api.predict("any", texts=texts, **({"max_tokens": 2} if dialogue else {}))) == 2
