"""Training on one's own tasks, and on several processes."""

import json
import subprocess
import sys

import pytest
import torch

from memiml_core.runtime.bundle import Bundle
from memiml_training.datasets.own_tasks import split_tasks
from support.servers import free_port, serving
from support.tiny_data import JOBS, dialogues, reviews, write
from support.tiny_models import classifier_recipe, train_command


def tasks_file(path, kind, count):
    def examples(number):
        if kind == "dialogue":
            return [*dialogues(JOBS[number], count=6), {"fact": "I live in Oslo."}]
        rows = reviews(16, seed=number)
        return [{"text": r["text"], "labels": [r["label"]]} for r in rows] if kind == "multilabel" else rows

    write(path, [json.dumps({"task": f"task{number}", "examples": examples(number)}) for number in range(count)])
    return path


@pytest.mark.parametrize(("kind", "count"), [("classification", 6), ("multilabel", 1), ("dialogue", 5)])
def test_a_bundle_trained_on_own_tasks_is_compared_and_serves_the_stored_tasks(bundles, tmp_path, kind, count):
    start, tasks = bundles[kind == "dialogue"], tasks_file(tmp_path / "our team.jsonl", kind, count)
    places = "--output", tmp_path / "bundle", "--work", tmp_path / "work"
    result = train_command("fit", tasks, "--start", start, "--steps", 3, "--precision", "fp32", *places)
    assert result.exit_code == 0, result.output
    before, after = Bundle.open(start), Bundle.open(tmp_path / "bundle")
    assert after.manifest.sha256["keys"] == before.manifest.sha256["keys"]
    moved = [(weight - before.weights("theta")[name]).abs().max() for name, weight in after.weights("theta").items()]
    assert 0 < max(moved) < 0.05
    assert (after.folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    card = (after.folder / "README.md").read_text()
    assert ("our team.jsonl" in card, str(tmp_path) in card) == (True, False)
    compared = json.loads(train_command("compare", tasks, start, after.folder, "--json").stdout)
    assert (
        compared[start].keys()
        == compared[str(after.folder)].keys()
        >= {"perplexity" if kind == "dialogue" else "accuracy"}
    )
    with serving(bundle=bundles, data_dir=tmp_path) as api:
        api.teach("stored", json.loads(tasks.read_text().splitlines()[0])["examples"])
    with serving(bundle=(str(after.folder), *bundles), data_dir=tmp_path) as api:
        assert api.ok("POST", "/tasks/stored/predict", {"text": "a"})["model"] == "our-team"


@pytest.mark.parametrize("count", [1, 12])
def test_what_is_held_out_is_never_trained_on(tmp_path, count):
    parts = split_tasks(tasks_file(tmp_path / "tasks.jsonl", "classification", count), ["classification"])
    train, held_out = ({(task.task, example.text) for task in part for example in task.examples} for part in parts)
    assert (len(held_out), len(train | held_out)) == (8 if count == 1 else 32, 16 * count)
    assert not train & held_out


def test_a_bad_line_is_named(tmp_path):
    write(
        tmp_path / "tasks.jsonl", ['{"task": "a", "text": "fine", "label": "x"}', '{"task": "a", "text": "no label"}']
    )
    result = train_command("fit", tmp_path / "tasks.jsonl")
    assert (result.exit_code, "line 2" in result.output) == (1, True)


def test_two_ranks_train_the_weights_that_one_process_does(backbones, data, tmp_path):
    recipe = (
        classifier_recipe(backbones, steps=3)
        .replace("steps = 120", "steps = 3")
        .replace("steps = 3", "steps = 3\nbatch = 3")
    )
    (tmp_path / "recipe.toml").write_text("half_weights = false\n" + recipe)

    def arguments(name):
        places = "--data", data, "--output", tmp_path / name, "--work", tmp_path / f"{name}-work"
        return ["fit", tmp_path / "recipe.toml", *places, "--device", "cpu", "--precision", "fp32"]

    assert train_command(*arguments("one")).exit_code == 0
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    torchrun += ["--master-port", str(free_port()), "-m", "memiml_training"]
    result = subprocess.run([*torchrun, *arguments("two")], capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout.count("Wrote")) == (0, 1), result.stderr
    for part in ("keys", "theta", "omega"):
        one, two = (
            torch.cat([w.flatten() for _, w in sorted(Bundle.open(tmp_path / n).weights(part).items())])
            for n in ("one", "two")
        )
        # Adam magnifies the rounding of a gradient that is all but zero.
        assert (one - two).abs().quantile(0.95) < 1e-5
