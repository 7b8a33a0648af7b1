"""Tiny bundles that release 0.2.0 trained and wrote in format 1, with the answers that it gave from them."""

import json
from pathlib import Path

import pytest

from memiml_core import load_bundle

FOLDER = Path(__file__).with_name("bundles_of_0_2")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.fixture(autouse=True)
def beside_their_backbones(monkeypatch):
    monkeypatch.chdir(FOLDER)


def test_a_classifier_gives_the_scores_that_it_gave():
    model, then = load_bundle(FOLDER / "classifier", "cpu", "fp32"), ANSWERS["classifier"]
    predictions = model.predict(model.adapt(then["examples"]), then["texts"])
    assert [p.scores for p in predictions] == [pytest.approx(scores, abs=1e-3) for scores in then["scores"]]


def test_a_generator_gives_the_probabilities_that_it_gave():
    model, then = load_bundle(FOLDER / "dialogue", "cpu", "fp32"), ANSWERS["dialogue"]
    state = model.adapt(then["examples"])
    for text, expected in zip(then["texts"], then["log_probabilities"], strict=True):
        (prediction,) = model.predict(state, [text], candidates=[then["reply"]])
        assert prediction.candidates[0].log_probability == pytest.approx(expected, abs=5e-3)
    assert model.predict(state, then["texts"])[0].reply.startswith("i ")
