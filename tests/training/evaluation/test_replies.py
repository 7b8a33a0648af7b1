"""The dialogue measures, conditions and ablations."""

import json

import pytest

from memiml_training.evaluation.replies.measures import distinctness, gap, overlap, parroting, word_f1
from memiml_training.evaluation.replies.meta_test import CONDITIONS
from support.tiny_models import train_command


def test_the_users_own_support_does_best(dialogue_bundle, backbones, data, tmp_path):
    options = ["--data", data, "--judge", backbones / "judge", "--work", tmp_path, "--device", "cpu", "--json"]
    names = [*CONDITIONS, "realtalk:own", "customer_care:own"]
    result = train_command("evaluate", dialogue_bundle, *options, *(f"--benchmark={name}" for name in names))
    assert result.exit_code == 0, result.output
    table = json.loads(result.stdout)
    for other in ("another-user", "no-support"):
        assert table["own"]["word F1"] > table[other]["word F1"]
        assert table[other]["% above"] > 10
    assert table["nearest-reply"]["% verbatim"] == 100
    assert (table["realtalk:own"]["replies"], table["customer_care:own"]["replies"]) == (14, 6)
    assert -3 <= table["own"]["C-score"] <= 3


def test_an_unknown_benchmark_is_named(dialogue_bundle, data):
    result = train_command("evaluate", dialogue_bundle, "--data", data, "--benchmark", "reddit:own")
    assert (result.exit_code, "'reddit:own'" in result.output) == (1, True)


def test_each_variant_is_trained_and_the_token_memory_matters(dialogue_bundle, data, tmp_path):
    places = "--data", data, "--work", tmp_path / "work", "--output", tmp_path, "--trained", dialogue_bundle
    result = train_command("ablate", dialogue_bundle.with_name("recipe.toml"), *places, "--precision", "fp32")
    assert result.exit_code == 0, result.output
    rows = [line.split("|") for line in (tmp_path / "tiny-dialogue.md").read_text().splitlines()[2:]]
    perplexities = {row[1].strip(): float(row[3]) for row in rows}
    assert len(perplexities) == 8
    assert not list((tmp_path / "work").glob("language*"))
    assert perplexities["customer_care: whole"] < perplexities["customer_care: no token memory"]


def test_the_measures_on_cases_worked_by_hand():
    figures = overlap(["A b c d.", "e f"], ["a b x d .", "e f"])
    assert figures["BLEU-1"] == pytest.approx(100 * 6 / 7)
    assert figures["ROUGE-L"] == pytest.approx((0.8 + 1) / 2)
    assert distinctness(["a b a b"]) == {"Dist-1": 2 / 4, "Dist-2": 2 / 3, "Dist-3": 1, "Dist-4": 1}
    assert parroting(["I weld!", "I weld a lot."], [["i weld ."]] * 2) == 50
    assert word_f1("A a b!", "a c") == pytest.approx(2 * 1 / 5)
    assert gap([2, 4], [1, 1], [10, 10], ["kim", "sam"]) == pytest.approx(
        {"% above": 22.14, "standard error": 12.21}, abs=0.01
    )
