import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from memiml_core import InvalidInputError, TaskConflictError, load_bundle
from memiml_core.classification.fitting.metric import TaskMetric
from memiml_core.runtime.state import TaskState
from memiml_core.runtime.tensor_files import dump_with_checksum, load_if_intact
from memiml_core.types.predictions import Options
from memiml_core.types.steps import gather
from support.tiny_data import TOPICS, reviews

TEXTS = [example["text"] for example in reviews(40, seed=9)]


@pytest.fixture(scope="module", params=["classifier_bundle", "dmin_bundle"])
def model(request):
    return load_bundle(request.getfixturevalue(request.param), "cpu")


def scores(model, state, texts=TEXTS):
    return [prediction.scores for prediction in model.predict(state, texts)]


def assert_close(first, second):
    for one, two in zip(first, second, strict=True):
        assert one == pytest.approx(two, abs=1e-4)


def run_and_count(job):
    """The job's result, and the name and number of items of each call that it made."""
    calls, results = [], None
    while True:
        try:
            call = job.send(results)
        except StopIteration as stop:
            return stop.value, calls
        results = call and call.function(call.items)
        calls += [(call.function.__name__, len(call.items))] if call else []


def test_it_learns_a_task(model):
    asked = reviews(40, seed=9)
    predictions = model.predict(model.adapt(reviews(20)), TEXTS)
    assert sum(p.label == example["label"] for p, example in zip(predictions, asked, strict=True)) >= 34
    for prediction in predictions:
        assert sum(prediction.scores.values()) == pytest.approx(1, abs=1e-4)
        assert prediction.confidence == prediction.scores[prediction.label] == max(prediction.scores.values())


def test_swapping_the_label_names_swaps_the_scores(model):
    plain = scores(model, model.adapt(reviews(10, labels=("a", "b"))))
    swapped = scores(model, model.adapt(reviews(10, labels=("b", "a"))))
    assert_close(plain, [{"a": row["b"], "b": row["a"]} for row in swapped])


@given(seed=st.integers(0, 99))
def test_order_does_not_matter_even_when_the_memory_is_full(classifier, seed):
    examples = reviews(80)
    first, second = classifier.adapt(examples), classifier.adapt(random.Random(seed).sample(examples, 80))
    assert len(first.memory.slots) == 64
    assert first.memory.slots == second.memory.slots
    assert scores(classifier, first) == scores(classifier, second)


def test_a_text_is_scored_the_same_alone_and_in_a_batch(model):
    state = model.adapt(reviews(12))
    texts = [*TEXTS, "lamp", "the lamp is great . " * 40]
    together, calls = run_and_count(model.answer(state, texts, Options()))
    assert [name for name, _ in calls] == ["rows", "score_all"]  # All the texts shared both passes.
    assert_close([p.scores for p in together], [scores(model, state, [text])[0] for text in texts])


def test_requests_to_different_tasks_share_a_batch_and_keep_their_scores(classifier):
    states = [classifier.adapt(reviews(4 + 2 * n, seed=n, labels=(f"good {n}", f"bad {n}"))) for n in range(3)]
    states.append(classifier.adapt({"text": f"the {topic}", "label": topic} for topic in TOPICS[:6]))
    requests = list(zip(states, TEXTS, strict=False))
    alone = [scores(classifier, state, [text])[0] for state, text in requests]
    jobs = [classifier.answer(state, [text], Options()) for state, text in requests]
    together, calls = run_and_count(gather(jobs, width=4, cost=1000))
    assert calls == [("rows", 4), ("answer", 4)]
    assert_close([prediction.scores for (prediction,) in together], alone)


def test_a_state_survives_being_stored_and_damage_is_noticed(model):
    state = model.adapt(reviews(12))
    blob = dump_with_checksum(state.to_tensors(), "revision 1")
    restored = TaskState.from_tensors(load_if_intact(blob, "revision 1"), model.device)
    assert model.predict(restored, TEXTS, evidence=True) == model.predict(state, TEXTS, evidence=True)
    assert load_if_intact(blob, "revision 2") is None
    assert load_if_intact(blob[:-1] + bytes([blob[-1] ^ 1]), "revision 1") is None


def test_serving_changes_no_shared_weight(classifier):
    before = [weight.clone() for weight in classifier.network.parameters()]
    classifier.predict(classifier.adapt(reviews(12)), TEXTS)
    assert all(map(torch.equal, before, classifier.network.parameters()))


def test_a_full_memory_keeps_every_label_and_a_correction(classifier):
    examples = reviews(400)
    examples[100]["label"] = "negative"
    state = classifier.adapt([*examples, {"text": "the lamp from oslo is great and great !", "label": "rare"}])
    assert {slot.labels[0] for slot in state.memory.slots} == {"positive", "negative", "rare"}
    assert classifier.predict(state, [examples[100]["text"]])[0].label == "negative"


def test_one_example_a_label_is_enough(model):
    state = model.adapt({"text": f"the {topic}", "label": topic} for topic in TOPICS[:6])
    assert [p.label for p in model.predict(state, [f"the {topic} ." for topic in TOPICS[:6]])] == TOPICS[:6]


def test_identical_texts_with_different_labels_give_finite_scores(model):
    state = model.adapt({"id": label, "text": "the lamp", "label": label} for label in "ab")
    assert_close(scores(model, state, ["the lamp", "oslo"]), [{"a": 0.5, "b": 0.5}] * 2)


@given(st.lists(st.integers(1, 3), min_size=2, max_size=40))
def test_supports_of_mostly_single_examples_give_finite_scores(classifier, counts):
    examples = [{"text": f"{TOPICS[n]} {k}", "label": n} for n, count in enumerate(counts) for k in range(count)]
    assert sum(scores(classifier, classifier.adapt(examples), ["the lamp"])[0].values()) == pytest.approx(1, abs=1e-4)


def test_a_multilabel_task_predicts_from_one_example(classifier):
    state = classifier.adapt([{"text": "my dog", "labels": ["pets"]}])
    taught, unrelated = classifier.predict(state, ["my dog", TEXTS[0]])
    assert taught.labels == ["pets"]
    assert taught.scores["pets"] > max(0.95, unrelated.scores["pets"])


def test_one_label_is_too_few(classifier):
    with pytest.raises(TaskConflictError, match="at least two labels, and has 1"):
        classifier.predict(classifier.adapt(reviews(1)), TEXTS)


@pytest.mark.parametrize(("queries", "options"), [("one text", {}), ([" "], {}), (["a"], {"evidnce": True})])
def test_bad_queries_get_a_clear_error(classifier, queries, options):
    with pytest.raises(InvalidInputError):
        classifier.predict(classifier.adapt(reviews(4)), queries, **options)


@pytest.mark.parametrize("count", [6, 40])
def test_the_task_metric_is_a_regularised_mahalanobis_distance(count):
    torch.manual_seed(0)
    keys, targets = normalize(torch.randn(count, 10).double()), torch.eye(2).double().repeat(count // 2, 1)
    axes = TaskMetric.fit(keys, targets, torch.ones(10), prior=50, multilabel=False).axes
    residuals = keys - targets @ (targets.T @ keys / (count // 2))
    scatter = residuals.T @ residuals
    transform = torch.eye(10) - axes.T @ axes
    expected = torch.linalg.inv(torch.eye(10) + (count / 50) ** 1.5 * scatter / scatter.diagonal().mean())
    torch.testing.assert_close(transform @ transform, expected)
