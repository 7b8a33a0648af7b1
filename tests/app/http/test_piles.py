"""Declared labels, unlabelled texts and aspects: storing them, and what to label next."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memiml_core.classification.learner import ClassificationLearner
from support.tiny_data import reviews

DECLARED = [{"label": "positive", "description": "great , lovely"}, {"label": "negative", "description": "awful"}]
PILE = [{"unlabelled": example["text"]} for example in reviews(40, seed=3)]


def held(api, task="t", **query):
    examples = api.ok("GET", f"/tasks/{task}/support", params={"limit": 1000, **query})["examples"]
    return sorted(([*example.items()][1:] for example in examples), key=repr)


def as_held(examples):
    return sorted(([*example.items()] for example in examples), key=repr)


def counts(api, task="t"):
    info = api.ok("GET", f"/tasks/{task}")
    return [info[name] for name in ("total", "labelled", "unlabelled", "labels", "declared")]


def test_they_are_listed_counted_exported_and_deleted_like_any_other(api):
    judged = {"text": "the lamp is poor", "aspect": "lamp", "label": "negative"}
    ids = api.teach("t", examples := [*DECLARED, *PILE[:3], judged])["ids"]
    assert held(api) == as_held(examples)
    assert counts(api) == [6, 1, 3, {"negative": 1, "positive": 0}, ["negative", "positive"]]
    api.ok("POST", "/tasks/copy/import", content=api.get("/tasks/t/export").content)
    assert (held(api, "copy"), counts(api, "copy")) == (held(api), counts(api))
    assert api.predict("copy", text="a lamp", aspect="lamp") == api.predict("t", text="a lamp", aspect="lamp")
    for id in ids[:3]:
        api.ok("DELETE", f"/tasks/t/support/{id}")
    assert counts(api) == [3, 1, 2, {"negative": 1}, []]


def test_two_declared_labels_are_enough_to_predict_and_a_new_description_replaces(shared_api):
    shared_api.teach("named", DECLARED)
    assert shared_api.predict("named", text="the lamp")[0]["scores"].keys() == {"positive", "negative"}
    assert shared_api.teach("named", [again := DECLARED[0] | {"description": "superb"}])["replaced"] == 1
    assert held(shared_api, "named") == as_held([again, DECLARED[1]])


def test_they_join_a_multilabel_task_and_no_dialogue(shared_api):
    tagged = {"examples": [{"text": "my dog", "labels": ["pets"]}]}
    shared_api.teach("joined", [*DECLARED, *PILE[:2]])
    assert "PUT" in shared_api.post("/tasks/joined/support", json=tagged).json()["detail"]
    shared_api.ok("PUT", "/tasks/joined", {"kind": "multilabel"})
    shared_api.ok("POST", "/tasks/joined/support", tagged)
    assert shared_api.teach("joined", PILE[2:4])["kind"] == "multilabel"
    assert shared_api.predict("joined", text="oslo")[0]["scores"].keys() == {"pets", "positive", "negative"}
    assert shared_api.put("/tasks/joined", json={"kind": "classification"}).status_code == 409
    shared_api.teach("talker", [{"fact": "i weld ."}])
    assert shared_api.post("/tasks/talker/support", json={"examples": PILE[:1]}).status_code == 409
    assert shared_api.post("/tasks/talker/predict", json={"text": "a", "aspect": "b"}).status_code == 409


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([None, "x", "y"]), st.booleans()), max_size=6))
def test_in_any_order_a_text_with_a_label_is_out_of_the_pile(shared_api, writes):
    shared_api.delete("/tasks/order")
    shared_api.teach("order", DECLARED)
    for number, (text, id, is_labelled) in enumerate(writes):
        example = {"text": text, "label": "positive"} if is_labelled else {"unlabelled": text}
        body = {"examples": [example | {"id": id and f"{id}-{text}"}], "adapt": number == 0}
        shared_api.ok("POST", "/tasks/order/support", body)
    examples = shared_api.ok("GET", "/tasks/order/support")["examples"]
    labelled, pile = ([e[field] for e in examples if field in e] for field in ("text", "unlabelled"))
    assert set(labelled) == {text for text, _, is_labelled in writes if is_labelled}
    assert set(pile) == {text for text, _, _ in writes} - set(labelled)
    assert counts(shared_api, "order")[:3] == [len(examples), len(labelled), len(pile)]


def test_a_pile_is_encoded_once_however_it_is_used(shared_api, monkeypatch):
    encoded, encode = [], ClassificationLearner.encode
    monkeypatch.setattr(ClassificationLearner, "encode", lambda self, e: encoded.append(e.words) or encode(self, e))
    shared_api.teach("once", [*DECLARED, *PILE])
    shared_api.teach("once", reviews(6, seed=3))
    shared_api.teach("once", PILE)
    shared_api.ok("POST", "/tasks/once/relabel", {"from": "positive", "to": "good"})
    for route in ("next", "report"):
        shared_api.ok("GET", f"/tasks/once/{route}")
    assert [encoded.count(example["unlabelled"]) for example in PILE] == [1] * len(PILE)


def test_a_declaration_is_renamed_and_merged_with_its_label(api):
    poor = {"label": "poor", "description": "useless"}
    api.teach("t", [*DECLARED, poor, *reviews(4)])
    api.ok("POST", "/tasks/t/relabel", {"from": "positive", "to": "good"})
    api.ok("POST", "/tasks/t/relabel", {"from": "poor", "to": "negative"})
    declared = [DECLARED[0] | {"label": "good"}, {"label": "negative", "description": "awful useless"}]
    api.teach("fresh", [*declared, *reviews(4, labels=("good", "negative"))])
    assert api.ok("GET", "/tasks/t/support") == api.ok("GET", "/tasks/fresh/support")
    assert (counts(api), api.predict("t", text="oslo")) == (counts(api, "fresh"), api.predict("fresh", text="oslo"))


def test_descriptions_too_long_to_join_are_both_kept(shared_api):
    shared_api.teach("wordy", [{"label": label, "description": f"{label} " * 1500} for label in "ab"])
    shared_api.ok("POST", "/tasks/wordy/relabel", {"from": "a", "to": "b"})
    shared_api.teach("wordy", [again := {"label": "a", "description": "new"}])
    assert held(shared_api, "wordy") == as_held([again, *({"label": "b", "description": f"{x} " * 1500} for x in "ab")])


def test_next_gives_pile_texts_with_the_present_guess_until_they_are_taught(api):
    api.teach("t", [*PILE, PILE[0] | {"id": "copy"}])
    assert {(s["label"], s["confidence"]) for s in api.ok("GET", "/tasks/t/next")["examples"]} == {(None, 0)}
    api.teach("t", reviews(4))
    chosen = api.ok("GET", "/tasks/t/next", params={"limit": 5})["examples"]
    guesses = api.predict("t", texts=[each["text"] for each in chosen])
    assert [each["label"] for each in chosen] == [guess["label"] for guess in guesses]
    assert [each["confidence"] for each in chosen] == pytest.approx([g["confidence"] for g in guesses], abs=0.01)
    assert api.ok("GET", f"/tasks/t/support/{chosen[0]['id']}")["unlabelled"] == chosen[0]["text"]
    api.teach("t", [{"text": each["text"], "label": each["label"]} for each in chosen])
    rest = api.ok("GET", "/tasks/t/next", params={"limit": 1000})["examples"]
    assert sorted(each["text"] for each in chosen + rest) == sorted(example["unlabelled"] for example in PILE)


def test_next_ranks_given_texts_and_stores_none(shared_api):
    before = shared_api.teach("asked", reviews(4))
    assert shared_api.ok("GET", "/tasks/asked/next")["examples"] == []
    texts = [reviews(4)[0]["text"], "oslo", "the lamp", "oslo"]
    answer = shared_api.ok("POST", "/tasks/asked/next", {"texts": texts})
    assert sorted((each["id"], each["text"]) for each in answer["examples"]) == [("1", "oslo"), ("2", "the lamp")]
    assert shared_api.ok("GET", "/tasks/asked")["revision"] == answer["revision"] == before["revision"]


def test_an_upload_adds_a_pile_or_takes_the_place_of_everything(shared_api):
    shared_api.teach("up", reviews(2))
    shared_api.ok("POST", "/tasks/up/upload?name=.csv&unlabelled=true", content="text\noslo\nlima\n")
    assert counts(shared_api, "up")[:3] == [4, 2, 2]
    taught = shared_api.ok("POST", "/tasks/up/upload?name=.csv&replace=true", content="text,label\noslo,a\nmy dog,b\n")
    assert [taught[name] for name in ("added", "replaced", "removed")] == [1, 1, 3]
    assert counts(shared_api, "up") == [2, 2, 0, {"a": 1, "b": 1}, []]
