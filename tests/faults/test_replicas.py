"""Two replicas on one store, against a plain model of what a task holds."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.servers import serving
from support.tiny_data import reviews

TEXTS = {f"e{number}": example["text"] for number, example in enumerate(reviews(4))}
ids = st.sampled_from(sorted(TEXTS))
teaches = st.tuples(st.just("teach"), st.dictionaries(ids, st.sampled_from("abc"), min_size=1))
steps = st.one_of(
    teaches, teaches, st.tuples(st.just("forget"), ids), st.tuples(st.sampled_from(["erase", "predict"]), st.none())
)


def perform(api, task, step):
    """What the service answers, in the terms of `modelled`."""
    name, given = step
    if name == "teach":
        examples = [{"id": id, "text": TEXTS[id], "label": label} for id, label in given.items()]
        response = api.post(f"/tasks/{task}/support", json={"examples": examples})
        return (response.json()["added"], response.json()["total"]) if response.is_success else response.status_code
    if name == "predict":
        response = api.post(f"/tasks/{task}/predict", json={"text": "a", "evidence": True})
        if response.is_success:
            return {slot["id"]: slot["label"] for slot in response.json()["predictions"][0]["evidence"]}
        return response.status_code
    return api.delete(f"/tasks/{task}" + (f"/support/{given}" if given else "")).status_code


def modelled(held, step):
    """The labels by id afterwards, or None for no task; and the answer."""
    name, given = step
    if name == "teach":
        after = (held or {}) | given
        return after, (len(after) - len(held or {}), len(after))
    if held is None or (name == "forget" and given not in held):
        return held, 404
    if name == "predict":
        return held, held if len(set(held.values())) > 1 else 409
    return (None, 204) if name == "erase" else ({id: label for id, label in held.items() if id != given}, 200)


def ends_of_the_orders_that_explain(held, outcomes):
    if (("erase", None), 204) in outcomes:  # A teach that an erasure overtakes is refused, and changes nothing.
        outcomes = [(step, answer) for step, answer in outcomes if (step[0], answer) != ("teach", 409)]
    for order in itertools.permutations(outcomes):
        now = held
        for step, answer in order:
            now, expected = modelled(now, step)
            if expected != answer:
                break
        else:
            yield now


@pytest.mark.parametrize("storage", ["sqlite", "redis", "cluster"], indirect=True)
def test_concurrent_requests_act_as_if_they_came_one_at_a_time(storage, bundles, full):
    names, count = (f"task{number}" for number in itertools.count()), 300 if full else 12
    with (
        serving(bundle=bundles, **storage) as one,
        serving(bundle=bundles, **storage) as two,
        ThreadPoolExecutor(4) as pool,
    ):

        @settings(max_examples=count)
        @given(st.lists(st.lists(steps, min_size=2, max_size=4), min_size=2, max_size=4))
        def check(rounds):
            task, held = next(names), None
            for together in rounds:
                answers = pool.map(perform, [one, two] * 2, [task] * 4, together)
                possible = list(ends_of_the_orders_that_explain(held, list(zip(together, answers, strict=True))))
                listed = one.get(f"/tasks/{task}/support")
                held = {e["id"]: e["label"] for e in listed.json()["examples"]} if listed.is_success else None
                assert held in possible
                for replica in (one, two):
                    assert perform(replica, task, ("predict", None)) == modelled(held, ("predict", None))[1]

        check()
