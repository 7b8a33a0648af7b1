"""The benchmarks still run, at a tiny size. They share one service, and their figures mean nothing.

Left out are those that need a peer or release 0.2.0 installed.
"""

import concurrent.futures
import importlib
import json
import os
import re
import runpy
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
from transformers import BertConfig, BertModel, LlamaConfig, LlamaForCausalLM

FOLDER = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def script(shared_api, monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.syspath_prepend(FOLDER / "replies")
    import driving

    @asynccontextmanager
    async def running(*_, **__):
        async with aiohttp.ClientSession() as session:
            yield driving.Server(session, str(shared_api.base_url), os.getpid(), 1.0)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(FOLDER / name), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.setattr(driving, "running", running)
    return run


def rows_of(table):
    return [
        line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("| ") and "---" not in line
    ][1:]


def test_the_table_has_every_row_that_needs_no_peer(script, data, dialogue_bundle):
    rows = rows_of(script("versus.py", data, "--tiny", "--generator", dialogue_bundle))
    assert {row[0].split()[0].strip(",") for row in rows} == {
        *("Short", "One", "12", "Teaching", "Its", "Each", "A", "Replies", "Adding", "Memory")
    }
    assert len(rows) == 23


def test_arsc_over_http(script, data, shared_api):
    assert "Swapping the label names swapped" in script("arsc_over_http.py", data, shared_api.base_url)


def test_every_feature_is_timed_through_each_interface(script, data, bundles):
    rows = rows_of(script("interfaces.py", data, "--tiny", "--classifier", bundles[0], "--generator", bundles[1]))
    assert [len(row) for row in rows] == [4, 4, 4, 3, 3, 3, 4, 4, 4, 4, 4]


def test_small_predictions_are_timed_beside_each_large_request(script):
    assert [row[2] for row in rows_of(script("one_caller.py", 0.1))] == ["0"] * 5  # None is refused.


def test_each_kind_of_file_is_timed(script, bundles, monkeypatch, capsys):
    threads = concurrent.futures.ThreadPoolExecutor
    monkeypatch.setattr(concurrent.futures, "ProcessPoolExecutor", lambda *_, **__: threads(1))
    assert [row[0] for row in rows_of(script("files.py", 200, *bundles[:2]))] == ["csv", "parquet", "xlsx", "WhatsApp"]


def test_reports_are_compared_with_the_truth(script, data, classifier_bundle, monkeypatch, capsys):
    reports = importlib.import_module("reports")
    for name, value in {"SHOTS": (5,), "DRAWS": 1, "POOL": 40, "QUERIES": 20}.items():
        monkeypatch.setattr(reports, name, value)
    reports.main(data, "test", classifier_bundle)
    assert "5 a label, then a review" in capsys.readouterr().out


def test_logistic_regression_learns_the_tiny_sets(script, data, classifier_bundle, monkeypatch, capsys):
    regression = importlib.import_module("logistic_regression")
    monkeypatch.setattr(regression, "GRID", regression.GRID[-1:])
    regression.main(data, "unseen-5shot+names+pile", bundle=classifier_bundle)
    (row,) = rows_of(capsys.readouterr().out)
    assert float(row[-4]) > 60


def test_a_device_is_checked_against_the_cpu(script, bundles, monkeypatch, capsys):
    def tiny_bundles(folder, _):
        shutil.copytree(bundles[0], folder / "classifier")
        shutil.copytree(bundles[1], folder / "dialogue")
        shape = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16, "vocab_size": 5000}
        return BertModel(BertConfig(hidden_size=384, **shape)), LlamaForCausalLM(LlamaConfig(hidden_size=16, **shape))

    gpu = importlib.import_module("gpu")
    monkeypatch.setattr(gpu, "write_bundles", tiny_bundles)
    monkeypatch.setattr(gpu.constants, "HF_ASSETS_CACHE", gpu.constants.HF_ASSETS_CACHE)  # The script changes it.
    with pytest.raises(SystemExit) as ended:
        gpu.main("cpu", "2")
    found = re.search(r"at most (\S+), .* by (\S+)%(?s:.*)Labels a second(?s:.*)Replies a", capsys.readouterr().out)
    assert ended.value.code == (float(found[1]) > 0.1 or float(found[2]) > 1)  # Tiny models round badly.


def test_the_blind_cases_are_answered_and_searched_for_leaks(script, dialogue_bundle, monkeypatch, tmp_path):
    cases = importlib.import_module("cases")
    for name in ("people", "desks", "leaks", "details"):
        first = json.loads((cases.FOLDER / f"{name}.jsonl").read_text().splitlines()[0])
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(first | {"cases": first.get("cases", [])[:1]}))
    monkeypatch.setattr(cases, "FOLDER", tmp_path)
    for options in ([], ["--stock"]):
        answers = script("replies/respond.py", dialogue_bundle, *options).splitlines()
        assert [json.loads(answer)["case"] for answer in answers] == [0, 0]
    assert re.match(r"\d+ of \d+ replies", script("replies/leaks.py", dialogue_bundle))
    assert re.match(r"[01] of 1 partners' details stay", script("replies/details.py", dialogue_bundle))


def test_the_published_figures_are_those_of_the_verdicts(script):
    answers = sorted((FOLDER / "replies/answers").glob("*.jsonl"))
    scores = json.loads(script("replies/judging.py", "score", *answers, "--verdicts", FOLDER / "replies/verdicts.txt"))
    published = re.search(r"\| Desks' questions .*", (FOLDER.parent / "docs/results.md").read_text())[0]
    systems = "memiml", "memiml-large", "stock", "0.2.0"
    assert re.findall(r"(\d+)%", published) == [f"{scores[system]['desk: first']:.0f}" for system in systems]
