"""Teaching, listing and changing tasks, over HTTP."""

import time
from datetime import datetime

import pytest

from support.tiny_data import dialogues, reviews


def test_teach_then_predict_with_evidence(api):
    examples = reviews(10)
    taught = api.teach("shop", examples)
    assert (taught["task"], taught["kind"], taught["added"], taught["total"]) == ("shop", "classification", 10, 10)
    answer = api.ok(
        "POST", "/tasks/shop/predict", {"texts": [examples[3]["text"], examples[0]["text"]], "evidence": True}
    )
    assert (answer["revision"], answer["model"]) == (taught["revision"], "tiny-classifier")
    first, second = answer["predictions"]
    assert (first["label"], second["label"]) == ("negative", "positive")
    assert first["evidence"][0] == {"id": taught["ids"][3], **examples[3], "distance": pytest.approx(0, abs=0.01)}
    (plain,) = api.predict("shop", text="the lamp")
    assert plain.keys() == {"label", "confidence", "scores", "familiarity", "abstain", "truncated"}


def test_a_dialogue_task_takes_text_or_messages(api):
    ids = api.teach("sam", [*dialogues(), {"fact": "i have a horse ."}])["ids"]
    (by_text,) = api.predict("sam", text="what do you do ?", evidence=True)
    assert api.predict("sam", messages=[{"role": "user", "content": "what do you do ?"}], evidence=True) == [by_text]
    assert by_text["reply"]
    assert {slot["id"] for slot in by_text["evidence"]} <= set(ids)
    assert len(set(api.predict("sam", text="hello", n=3)[0]["replies"])) == 3


def test_a_retry_adds_nothing_and_a_new_label_corrects(api):
    examples = reviews(4)
    first, again = api.teach("t", [*examples, examples[0]]), api.teach("t", examples)
    assert first["ids"] == [*again["ids"], again["ids"][0]]
    assert (first["added"], again["added"], again["total"], again["revision"]) == (4, 0, 4, first["revision"])
    corrected = api.teach("t", [examples[0] | {"label": 7}])
    assert (corrected["added"], corrected["replaced"], corrected["ids"]) == (0, 1, first["ids"][:1])
    assert corrected["revision"] != first["revision"]
    assert api.ok("GET", "/tasks/t")["labels"] == {"7": 1, "negative": 2, "positive": 1}
    assert api.predict("t", text=examples[0]["text"])[0]["label"] == "7"


def test_posting_an_id_again_replaces_its_text(api):
    api.teach("t", [*reviews(4), {"id": "mine", "text": "my dog", "label": "pets"}])
    api.teach("t", [{"id": "mine", "text": "my parrot", "label": "pets"}])
    nearest = api.predict("t", text="my parrot", evidence=True)[0]["evidence"][0]
    assert (nearest["id"], nearest["text"], nearest["distance"]) == ("mine", "my parrot", pytest.approx(0, abs=0.01))


def pages(api, path, field):
    items, cursor = [], ""
    while cursor is not None:
        page = api.ok("GET", path, params={"limit": 3, "cursor": cursor})
        assert 0 < len(page[field]) <= 3
        items, cursor = items + page[field], page["next"]
    return items


def test_examples_and_tasks_come_back_in_pages(api):
    examples = [*reviews(8), {"text": 'NUL \x00, "quotes", 😀 and\na line', "label": " é "}]
    ids = api.teach("t", examples)["ids"]
    expected = [example | {"id": id} for example, id in zip(examples, ids, strict=True)]
    assert pages(api, "/tasks/t/support", "examples") == sorted(expected, key=lambda example: example["id"])
    for number in range(4):
        api.ok("PUT", f"/tasks/u{number}", {"kind": "dialogue"})
    assert [task["task"] for task in pages(api, "/tasks", "tasks")] == ["t", "u0", "u1", "u2", "u3"]


def test_put_makes_an_empty_task_and_keeps_omitted_fields(api):
    assert api.ok("PUT", "/tasks/t", {"kind": "dialogue"})["total"] == 0
    assert api.predict("t", text="hello")[0]["reply"]
    timed = api.ok("PUT", "/tasks/t", {"kind": "classification", "model": "tiny-dmin", "ttl_seconds": 500})
    assert datetime.fromisoformat(timed["expires_at"]).timestamp() == pytest.approx(time.time() + 500, abs=60)
    assert api.post("/tasks/t/predict", json={"text": "a"}).status_code == 409
    api.teach("t", reviews(4))
    assert api.ok("POST", "/tasks/t/predict", {"text": "a"})["model"] == "tiny-dmin"
    changed = api.ok("PUT", "/tasks/t", {"model": None})
    assert (changed["model"], changed["ttl_seconds"]) == ("tiny-classifier", 500)
    assert changed["expires_at"] > timed["expires_at"]
    assert api.ok("PUT", "/tasks/t", {"ttl_seconds": None})["expires_at"] is None


def test_labels_can_be_renamed_and_merged(api):
    examples = [*reviews(6), {"text": "the lamp is poor .", "label": "bad"}]
    api.teach("t", examples)
    api.ok("POST", "/tasks/t/relabel", {"from": "positive", "to": "Good"})
    assert api.ok("POST", "/tasks/t/relabel", {"from": "negative", "to": "bad"})["labels"] == {"Good": 3, "bad": 4}
    api.teach("fresh", [e | {"label": "Good" if e["label"] == "positive" else "bad"} for e in examples])
    assert api.predict("t", text="a superb film") == api.predict("fresh", text="a superb film")
    assert api.post("/tasks/t/relabel", json={"from": "bad", "to": "good"}).status_code == 422
    assert api.post("/tasks/t/relabel", json={"from": "nobody", "to": "x"}).status_code == 404


def test_a_multilabel_task_answers_with_lists(shared_api):
    examples = [
        {"text": "my dog", "labels": ["pets"]},
        {"text": "oslo", "labels": ["towns"]},
        {"text": "my dog in oslo", "labels": ["towns", "pets"]},
        {"text": "the kettle", "labels": []},
    ]
    assert shared_api.teach("tags", examples)["kind"] == "multilabel"
    predictions = shared_api.predict("tags", texts=[example["text"] for example in examples])
    assert [set(p["labels"]) for p in predictions] == [set(example["labels"]) for example in examples]
    assert "label" not in predictions[0]
    assert shared_api.ok("POST", "/tasks/tags/relabel", {"from": "pets", "to": "towns"})["labels"] == {"towns": 3}


def test_the_report_finds_a_wrong_label_and_a_contradiction(shared_api):
    examples = reviews(60)
    wrong = {"id": "wrong", "text": examples[0]["text"].upper(), "label": "negative"}
    ids = shared_api.teach("checked", [*examples, wrong, {"text": "oslo", "label": "alone"}])["ids"]
    report = shared_api.ok("GET", "/tasks/checked/report")
    assert report["evaluated"] == 61
    assert report["left_out_accuracy"] == pytest.approx(1 - sum(c["count"] for c in report["confusions"]) / 61)
    assert 0.8 < report["accuracy"] < 1
    assert [report["labels"]["alone"][name] for name in ("examples", "accuracy", "precision")] == [1, None, None]
    assert "wrong" in [suspect["id"] for suspect in report["mislabelled"]]
    assert [set(found["ids"]) for found in report["contradictions"]] == [{"wrong", ids[0]}]


def test_the_schemas_own_examples_are_accepted(shared_api):
    schemas = shared_api.ok("GET", "/openapi.json")["components"]["schemas"]
    for number, body in enumerate(schemas["SupportRequest"]["examples"]):
        task = shared_api.ok("POST", f"/tasks/documented-{number}/support", body)["task"]
    for body in schemas["PredictRequest"]["examples"]:
        assert shared_api.predict(task, **body)


def test_labels_that_differ_invisibly_are_one(api):
    labels = ["caf\u00e9", "cafe\u0301", "\ufeffcaf\u00e9\u200b", "caf\u00e9\0", "bar"]
    for example, label in zip(reviews(5), labels, strict=True):
        api.teach("t", [example | {"label": label}])
    assert api.ok("GET", "/tasks/t")["labels"] == {"bar": 1, "caf\u00e9": 4}
    assert api.post("/tasks/t/support", json={"examples": [{"text": "a", "label": "\uff42ar"}]}).status_code == 422


def test_top_k_keeps_the_best_scores_as_they_were(shared_api):
    shared_api.teach("four", [example | {"label": n % 4} for n, example in enumerate(reviews(8))])
    for full, top in zip(
        *(shared_api.predict("four", texts=["a lamp", "oslo"], top_k=k) for k in (None, 2)), strict=True
    ):
        assert list(top["scores"].items()) == sorted(full["scores"].items(), key=lambda pair: -pair[1])[:2]
        assert top | {"scores": None} == full | {"scores": None}


def test_a_final_slash_is_no_redirect(shared_api):
    assert shared_api.get("/tasks/").json() == shared_api.get("/tasks").json()
    assert shared_api.post("/tasks/slash/support/", json={"examples": reviews(2)}).status_code == 200


def test_an_assistants_refusal_is_a_line_like_any_other(shared_api):
    shared_api.teach("polite", dialogues())

    def answer(content):
        messages = [{"role": "assistant", "content": content}, {"role": "user", "content": "why ?"}]
        found = shared_api.ok("POST", "/v1/chat/completions", {"model": "polite", "messages": messages})
        return found["choices"], found["usage"]

    assert answer([{"type": "refusal", "refusal": "i do not like that ."}]) == answer("i do not like that .")
