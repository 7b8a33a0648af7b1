"""A write to a task reads only what it changes, and its answers are those of a task taught at once."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memiml_app.service import derived, states
from memiml_app.store.base import TaskRef
from support.servers import serving, wait_until
from support.tiny_data import dialogues, reviews

LABELLED = [example | {"id": str(number)} for number, example in enumerate(reviews(90))]
SAID = [
    example | {"id": str(number), "time": f"2026-01-01T00:{number:02}"}
    for number, example in enumerate([*dialogues(count=40), *({"fact": f"i have {n} dogs"} for n in range(15))])
]


def counting(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


@pytest.mark.parametrize("examples", [LABELLED, SAID])
def test_writes_reread_nothing_and_end_where_teaching_at_once_does(api, monkeypatch, examples):
    rng, examples = random.Random(0), random.Random(1).sample(examples, len(examples))
    held = {example["id"]: example for example in examples[:-4]}
    api.teach("t", list(held.values()))
    snapshots = counting(monkeypatch, api.service.store, "snapshot")
    for number, example in enumerate(examples[-4:]):
        example = example | {"id": rng.choice(sorted(held))} if number == 1 else example
        removed = rng.sample(sorted(held.keys() - {example["id"]}), number % 3)
        api.ok("POST", "/tasks/t/support", {"examples": [example], "remove": removed, "adapt": number != 2})
        held = {id: kept for id, kept in held.items() if id not in removed} | {example["id"]: example}
    asked = {"texts": ["the lamp is great", "do you have any pets ?"], "evidence": True}
    answers = api.predict("t", **asked)
    assert not snapshots
    api.teach("at-once", list(held.values()))
    assert answers == api.predict("at-once", **asked)


def test_a_write_by_another_replica_is_not_missed(api, storage, bundles):
    api.teach("t", LABELLED[:40])
    with serving(bundle=bundles, **storage) as other:
        other.teach("t", [{"text": "the lamp", "label": "theirs"}])
    api.teach("t", [{"text": "the chair", "label": "ours"}])
    assert api.predict("t", text="a")[0]["scores"].keys() == {"positive", "negative", "theirs", "ours"}


def test_a_text_leaves_the_pile_of_a_working_set_when_it_is_labelled(shared_api):
    shared_api.teach("pile", [*LABELLED[:40], {"id": "plain", "unlabelled": "a lamp"}])
    assert shared_api.teach("pile", [{"text": "a lamp", "label": "positive"}])["removed"] == 1


def test_overlapping_writes_share_the_adapting(api, monkeypatch):
    api.teach("t", LABELLED[:40])
    go_on, rebuild, sizes = threading.Event(), derived.rebuild, []

    def held_up(working):
        sizes.append(len(working.rows))
        while not go_on.wait(0.001):
            yield None
        return (yield from rebuild(working))

    monkeypatch.setattr(derived, "rebuild", held_up)
    with ThreadPoolExecutor(9) as pool:
        writes = [pool.submit(api.teach, "t", [example]) for example in LABELLED[40:49]]
        wait_until(lambda: api.ok("GET", "/tasks/t")["total"] == 49)
        go_on.set()
    assert all(write.result() for write in writes)
    assert api.predict("t", text="a")
    assert sizes[-1] == 49
    assert len(sizes) <= 3


def test_a_large_state_is_saved_once_the_writes_stop(api, monkeypatch):
    monkeypatch.setattr(states, "LARGE_STATE_BYTES", 0)
    api.teach("t", LABELLED[:40])
    saves = counting(monkeypatch, api.service.store, "save_derived")
    api.teach("t", LABELLED[40:41])
    monkeypatch.setattr(states, "QUIET_SECONDS", 0.05)
    last = api.teach("t", LABELLED[41:42])
    wait_until(lambda: any(state for _, _, state, _ in saves))
    assert [(ref, revision) for ref, revision, state, _ in saves if state] == [
        (TaskRef("default", "t"), last["revision"])
    ]
