"""Work for many tasks in one batch. The CPU runs the GPU's forms here, and what a GPU would pay for is counted."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from memiml_core.backbones import freezing
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.method.fast_keys import freeze_for_gpu
from memiml_core.types.predictions import Options
from memiml_core.types.steps import gather, run
from memiml_core.types.support_sets import support_set
from support.tiny_data import TOPICS, reviews
from support.tiny_models import plain

CPU = torch.device("cpu")


class Operators(TorchDispatchMode):
    """Counts the calls that would launch a kernel. Making a view launches none."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if not function.is_view:
            self.counts[str(function)] += 1
        return function(*arguments, **options or {})


class Waits(TorchFunctionMode):
    """Counts the calls that would wait for the device."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function.__name__ in {"cpu", "tolist", "item", "numpy", "nonzero", "__bool__", "__int__", "__float__"}:
            self.counts[function.__name__] += 1
        return function(*arguments, **options or {})


def counts_of_each_step(job):
    steps, results = [], None
    while True:
        try:
            wanted = job.send(results)
        except StopIteration:
            return steps
        results = None
        if wanted:
            steps.append(counts := Counter())
            with Waits(counts), Operators(counts):
                results = wanted.function(wanted.items)


@pytest.fixture(scope="module")
def on_gpu(classifier_bundle):
    network = plain(classifier_bundle).eval()
    assert freeze_for_gpu(network.keys, CPU, "auto") == "half"
    return ClassificationLearner(network, "")


def task(learner, ways, shots, multilabel=False):
    rows = [(f"{topic} {shot}", topic) for topic in TOPICS[:ways] for shot in range(shots)]
    return learner.adapt({"text": text} | ({"labels": [x]} if multilabel else {"label": x}) for text, x in rows)


def test_operator_calls_and_waits_do_not_grow_with_the_tasks_in_a_batch(on_gpu):
    states = [task(on_gpu, ways, shots) for ways, shots in ((2, 2), (3, 5), (5, 3), (4, 1))]

    def counted(size):
        texts = [f"the {TOPICS[n % 9]}" + " is great" * (n % 5) for n in range(size)]
        jobs = (on_gpu.answer(states[n % 4], [text], Options()) for n, text in enumerate(texts))
        return counts_of_each_step(gather(jobs, size, 10**6))

    encoding, scoring = counted(4)
    assert counted(64) == [encoding, scoring]
    assert encoding["aten._to_copy.default"] <= 2  # Of the mask, and of the result: no layer casts.
    assert not encoding["cpu"]
    assert scoring["cpu"] + scoring["tolist"] == 5


def test_examples_are_encoded_in_one_pass_with_the_features_that_each_gets_alone(on_gpu):
    examples = [each.model_copy(update={"text": each.text[:20]}) for each in support_set(reviews(40))]
    (few,), (many,) = (counts_of_each_step(on_gpu.encode_all(examples[:count])) for count in (2, 40))
    assert few == many
    for example, features in zip(examples[::13], run(on_gpu.encode_all(examples))[::13], strict=True):
        assert torch.equal(run(on_gpu.encode(example))["keys"], features["keys"])


@pytest.mark.parametrize(("allowed", "form", "tolerance"), [(0.02, "half", 0.02), (0, "fp32", 1e-4)])
def test_the_gpus_keys_match_the_plain_ones(classifier_bundle, monkeypatch, allowed, form, tolerance):
    monkeypatch.setitem(freezing._TOLERANCES, "half", allowed)
    keys = plain(classifier_bundle).keys.eval()
    inputs = [keys.windows(example["text"] * (1 + number % 5))[0] for number, example in enumerate(reviews(10))]
    expected = keys(inputs)
    assert freeze_for_gpu(keys, CPU, "auto") == form
    for found in (keys(inputs), torch.stack(keys.rows(inputs))):
        assert (found - expected).norm(dim=1).max() < tolerance


@given(st.lists(st.tuples(st.integers(1, 18), st.integers(1, 3), st.booleans()), min_size=1, max_size=4))
def test_single_queries_in_a_batch_get_the_answers_that_each_task_gives_by_itself(classifier, shapes):
    """A request of two texts takes the plain way, through FAISS."""
    states = [task(classifier, ways + (not multilabel), shots, multilabel) for ways, shots, multilabel in shapes]
    texts, options = [("the lamp", f"{TOPICS[0]} 0", "...")[ways % 3] for ways, _, _ in shapes], Options(evidence=True)
    jobs = (classifier.answer(state, [text], options) for state, text in zip(states, texts, strict=True))
    for (found,), state, text in zip(run(gather(jobs, 8, 10**6)), states, texts, strict=True):
        expected = classifier.predict(state, [text, "a"], evidence=True)[0]
        assert found.scores == pytest.approx(expected.scores, abs=1e-4)
        assert (found.familiarity, found.abstain) == (pytest.approx(expected.familiarity, abs=1e-4), expected.abstain)
        assert [e.distance for e in found.evidence] == pytest.approx([e.distance for e in expected.evidence], abs=1e-3)
