"""The forms that serve, against the plain model that trains."""

import logging
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from memiml_core import BackboneError, load_bundle
from memiml_core.backbones import freezing
from memiml_core.classification.model.network import Queries
from memiml_core.dialogue.model.fast_model import freeze_language_model
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.method.fast_keys import freeze_keys
from support.tiny_data import TOPICS, reviews
from support.tiny_models import plain

texts = st.lists(st.sampled_from(TOPICS), min_size=1, max_size=50).map(" ".join)


@pytest.mark.parametrize(("precision", "form", "tolerance"), [("auto", "int8", 0.1), ("fp32", "fp32", 1e-4)])
def test_frozen_keys_match_the_plain_ones(classifier_bundle, precision, form, tolerance):
    keys = load_bundle(classifier_bundle, "cpu", precision).keys
    inputs = [keys.windows(example["text"] * (1 + number % 5))[0] for number, example in enumerate(reviews(20))]
    assert keys.form == form
    assert (keys(inputs) - plain(classifier_bundle).keys(inputs)).norm(dim=1).max() < tolerance


@given(st.lists(texts, min_size=2, max_size=12))
def test_int8_states_do_not_change_by_a_bit_with_their_batch(classifier, batch):
    inputs = [classifier.keys.windows(text)[0] for text in batch]
    for tokens, together in zip(inputs, classifier.keys.states(inputs), strict=True):
        assert torch.equal(classifier.keys.states([tokens])[0], together)


@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 0.1), ("fp32", 1e-4)])
def test_the_frozen_language_model_matches_the_plain_one(dialogue_bundle, precision, tolerance):
    passes, network = [Pass(range(5, 32), [3, 26]), Pass([6, 7, 8], [2])], plain(dialogue_bundle)
    expected, typical = network.infer(passes), Pass(range(5, 90), range(85))
    assert freeze_language_model(network.theta.model, typical, torch.device("cpu"), precision) in ("int8", precision)
    for fast, slow in zip(network.infer(passes), expected, strict=True):
        torch.testing.assert_close(fast.logits.softmax(1), slow.logits.softmax(1), atol=tolerance, rtol=0)


@given(st.lists(st.lists(st.integers(5, 200), min_size=1, max_size=40), min_size=2, max_size=6))
def test_the_language_models_logits_do_not_change_by_a_bit_with_their_batch(generator, batch):
    def logits(sequences):
        passes = [Pass(ids, [len(ids) - 1], cache=generator.model.new_cache(len(ids))) for ids in sequences]
        return torch.cat([output.logits for output in generator.network.infer(passes)])

    assert torch.equal(logits(batch), torch.cat([logits([ids]) for ids in batch]))


def test_a_form_that_disagrees_gives_way_to_fp32_and_says_so(dialogue_bundle, monkeypatch, caplog):
    network, cpu = plain(dialogue_bundle), torch.device("cpu")
    for form in ("int8", "half"):
        monkeypatch.setitem(freezing._TOLERANCES, form, 0)
    with caplog.at_level(logging.WARNING, "memiml"):
        assert freeze_keys(network.keys, cpu, "auto") == "fp32"
        assert freeze_language_model(network.theta.model, Pass([5, 6, 7], range(3)), cpu, "auto") == "fp32"
    assert "The int8 form differs" in caplog.text
    monkeypatch.setitem(freezing._TOLERANCES, "fp32", -1)
    with pytest.raises(BackboneError, match="--device cpu"):
        freeze_language_model(plain(dialogue_bundle).theta.model, Pass([5, 6, 7], range(3)), cpu, "auto")


@given(st.lists(st.tuples(st.integers(2, 20), st.integers(1, 3), st.booleans()), min_size=2, max_size=5))
def test_queries_to_different_tasks_score_together_as_they_do_alone(classifier, shapes):
    tasks = []
    for ways, shots, multilabel in shapes:
        rows = [(f"{topic} {shot}", topic) for topic in TOPICS[:ways] for shot in range(shots)]
        state = classifier.adapt({"text": t} | ({"labels": [x]} if multilabel else {"label": x}) for t, x in rows)
        key = classifier.keys(classifier.keys.windows(f"the {TOPICS[ways]}"))
        tasks.append((state, Queries.of(state, ["a"], key, classifier.network.config.memory.neighbours)))
    for together, task in zip(classifier.network.score_all(tasks), tasks, strict=True):
        torch.testing.assert_close(together, classifier.network.score(*task), atol=1e-5, rtol=0)


def test_a_second_start_needs_no_transformers_and_answers_alike(classifier, classifier_bundle):
    script = f"""
import sys
from memiml_core import load_bundle
model = load_bundle({str(classifier_bundle)!r}, "cpu")
assert model.keys.form == "int8" and model.singles.exported and model.network.exported
assert "transformers" not in sys.modules
print(model.predict(model.adapt({reviews(6)}), ["the lamp"])[0].confidence)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert float(printed) == pytest.approx(classifier.predict(classifier.adapt(reviews(6)), ["the lamp"])[0].confidence)
