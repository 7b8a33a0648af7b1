import json
import random
import re
from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from memiml_core import load_bundle
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.classification.model.network import Queries
from memiml_core.models import build_network, parts_of
from memiml_core.runtime.bundle import Bundle, trained_weights
from memiml_training.classification import trainer
from memiml_training.classification.corpus import Corpus
from memiml_training.classification.episode_loss import KeyTable, run_episode
from memiml_training.classification.measures import calibration_error
from memiml_training.datasets.reviews import arsc_test_tasks
from memiml_training.engine.recipe import SHIPPED_RECIPES, read_recipe
from memiml_training.engine.stages import Run, trainable
from memiml_training.evaluation.ablation.study import with_settings
from support.tiny_data import reviews
from support.tiny_models import classifier_recipe, fit, plain, train_command


def evaluate(bundle, data, *options):
    result = train_command("evaluate", bundle, "--data", data, "--device", "cpu", "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def checksums(bundle):
    return Bundle.open(bundle).manifest.sha256


def test_the_service_gives_a_trained_bundle_the_evaluators_answers(api, classifier_bundle, data):
    accuracies, gaps = [], []
    for task in arsc_test_tasks(data / "arsc"):
        api.teach(
            task.name, [{"id": str(n), "text": text, "label": label} for n, (text, label) in enumerate(task.support)]
        )
        served = api.predict(task.name, texts=[text for text, _ in task.queries])
        right = [p["label"] == label for p, (_, label) in zip(served, task.queries, strict=True)]
        accuracies.append(100 * fmean(right))
        gaps += [(p["confidence"], is_right) for p, is_right in zip(served, right, strict=True)]
    figures = evaluate(classifier_bundle, data, "--benchmark", "arsc+names")["arsc+names"]
    assert figures["accuracy"] == pytest.approx(fmean(accuracies))
    assert figures["ECE"] == pytest.approx(calibration_error(*zip(*gaps, strict=True)), abs=2e-3)
    assert figures["accuracy"] > evaluate(classifier_bundle, data, "--untrained", "keys")["arsc"]["accuracy"]


def test_the_benchmarks_of_names_piles_tags_and_aspects_run(classifier_bundle, data, monkeypatch):
    monkeypatch.setattr("memiml_training.classification.targets.sets._POOL", 100)
    monkeypatch.setattr("memiml_training.classification.targets.sets._QUERIES", 40)
    monkeypatch.setattr("memiml_training.classification.targets.unseen.DRAWS", 1)
    names = "unseen-1shot", "unseen-1shot+skewed-pile", "unseen-0shot+names+pile", "nlupp+names", "mams"
    figures = evaluate(classifier_bundle, data, *(part for name in names for part in ("--benchmark", name)))
    assert figures["unseen-1shot"]["ag_news"] > 70
    assert figures["unseen-1shot"] != figures["unseen-1shot+skewed-pile"]
    assert figures["nlupp+names"]["micro F1"] > 70
    assert figures["mams"]["accuracy"] > 60


@pytest.mark.parametrize("name", ["classifier_bundle", "dialogue_bundle", "dmin_bundle"])
def test_training_moves_every_weight(request, name):
    bundle = Bundle.open(request.getfixturevalue(name))
    for part, module in parts_of(build_network(bundle.manifest.model)).items():
        trained = load_file(bundle.folder / f"{part}.safetensors")
        unmoved = {key for key, first in trained_weights(module).items() if torch.equal(first.half(), trained[key])}
        # These belong to multi-label tasks, which the tiny recipe has none of.
        assert {key.partition(".")[0] for key in unmoved} <= {"threshold", "tag_gate"}


@pytest.mark.parametrize("name", ["classifier_bundle", "dmin_bundle"])
def test_the_outer_loop_lowers_the_query_loss_of_the_episodes_it_trains_on(request, data, tmp_path, name):
    folder = request.getfixturevalue(name)
    recipe, run = read_recipe(str(folder.parent / "recipe.toml")), Run(tmp_path, 0, torch.device("cpu"), "fp32")
    network = build_network(recipe.model, keys=plain(folder).keys)
    corpus, keys = Corpus(recipe.meta.sources, data, recipe.held_out_domains), KeyTable(run, network.keys, True)
    episodes = [corpus.episode(random.Random(seed), 8) for seed in range(3)]
    keys.add(text for episode in episodes for text in (*episode.support, *episode.queries))

    def loss(*_):
        return sum(run_episode(network, keys, episode, second_order=True).loss for episode in episodes)

    before = loss().item()
    run.stage("meta", recipe.meta.model_copy(update={"batch": 1}), trainable(theta=network.theta), loss, dict)
    assert loss().item() < 0.8 * before


def test_an_interrupted_run_resumes_to_the_same_weights(backbones, data, classifier_bundle, tmp_path, monkeypatch):
    trained_on = []

    def counted(network, keys, episode, second_order=False):
        trained_on.extend([episode] * second_order)
        if len(trained_on) == 13 and second_order:
            raise RuntimeError("power cut")
        return run_episode(network, keys, episode, second_order)

    monkeypatch.setattr(trainer, "run_episode", counted)
    with pytest.raises(RuntimeError, match="power cut"):
        fit(classifier_recipe(backbones), data, tmp_path)
    resumed = fit(classifier_recipe(backbones), data, tmp_path)
    assert len(trained_on) == 13 + 10  # Of 20 steps, the first 10 had been checkpointed.
    assert checksums(resumed) == checksums(classifier_bundle)
    assert checksums(fit(classifier_recipe(backbones, seed=3), data, tmp_path)) != checksums(classifier_bundle)


@pytest.mark.parametrize("second_order", ["false", "true"])
def test_the_papers_recipe_trains_and_serves_at_tiny_size(backbones, data, tmp_path, second_order):
    recipe = (
        (SHIPPED_RECIPES / "paper.toml")
        .read_text()
        .replace("google-bert/bert-base-uncased", str(backbones / "encoder"))
    )
    recipe = re.sub(r"(?m)^steps = \d+", "steps = 2", recipe)
    recipe = recipe.replace("second_order = false", f"second_order = {second_order}")
    model = load_bundle(
        fit(recipe.replace("validation_episodes = 40", "validation_episodes = 1"), data, tmp_path), "cpu"
    )
    examples = reviews(10)
    state = model.adapt(examples)
    theta = model.network.theta.vector
    assert (state.weights["theta"][: len(theta)] != theta).float().mean() > 0.4  # All but the unused embeddings.
    texts = [example["text"] for example in examples]
    targets = torch.tensor([state.labels.index(example["label"]) for example in examples])

    def base_loss(network):
        """The loss of θ′ alone. The memory holds these texts, so it would get them right with no inner loop."""
        adapted = ClassificationLearner(network, "").adapt(examples)
        queries = Queries.of(adapted, texts, model.keys([model.keys.windows(text)[0] for text in texts]), 1)
        return cross_entropy(network.score(adapted, queries).log(), targets)

    before, after = (
        base_loss(with_settings(model.network, {"beta": 1.0, **change})) for change in ({"inner_loop.steps": 0}, {})
    )
    assert after < 0.95 * before
    predictions = model.predict(state, texts)
    assert fmean(p.label == example["label"] for p, example in zip(predictions, examples, strict=True)) >= 0.8


@pytest.mark.parametrize("path", sorted(SHIPPED_RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_recipes_are_valid_and_never_train_on_a_benchmark(path):
    recipe = read_recipe(path.stem)
    assert recipe.model.name == path.stem
    sources = [source for stage in (recipe.keys, recipe.meta) for source in getattr(stage, "sources", ())]
    assert not [
        source
        for source in sources
        if source.weight and re.search("BANKING77|sst|trec|meld|ag_news", source.path or source.format)
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [(("steps = 20", "stepz = 20"), "stepz"), (('path = "arsc"', 'path = "missing"'), "docs/training.md")],
)
def test_a_wrong_recipe_gets_a_clear_error(backbones, data, tmp_path, change, message):
    (tmp_path / "recipe.toml").write_text(classifier_recipe(backbones).replace(*change))
    result = train_command("fit", tmp_path / "recipe.toml", "--data", data, "--work", tmp_path)
    assert (result.exit_code, message in result.output) == (1, True)


def test_a_variant_shares_the_weights_and_leaves_the_network_as_it_was(classifier):
    variant = with_settings(classifier.network, {"memory.capacity": 5})
    assert variant.theta is classifier.network.theta
    assert len(ClassificationLearner(variant, "").adapt(reviews(12)).memory.slots) == 5
    assert len(classifier.adapt(reviews(12)).memory.slots) == 12


@pytest.mark.parametrize(
    ("name", "ablations"),
    [
        (
            "classifier_bundle",
            ["No local adaptation", "No similarity search", "MAML", "No names", "No pile", "Store ratio 0.2"],
        ),
        ("dmin_bundle", ["No QIM", "No DMM", "DMIN, 1 iteration"]),
    ],
)
def test_ablate_measures_each_variant_and_plots_them(request, data, tmp_path, name, ablations, monkeypatch):
    monkeypatch.setattr("memiml_training.classification.benchmarks._EPISODES", 2)
    folder = request.getfixturevalue(name).parent
    places = "--data", data, "--work", folder / "work", "--output", tmp_path
    result = train_command("ablate", folder / "recipe.toml", *places, "--seeds", 2, "--steps", 2, "--precision", "fp32")
    assert result.exit_code == 0, result.output
    (table,) = tmp_path.glob("*.md")
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table.read_text().splitlines()[2:]]
    accuracies = {variant: [float(cell.partition(" ± ")[0]) for cell in cells] for variant, *cells in rows}
    assert all(" ± " in cell for _, *cells in rows for cell in cells)
    assert min(fmean(row) for row in accuracies.values()) > 70  # Chance is at most 50.
    full_model = next(iter(accuracies.values()))
    assert [variant for variant in ablations if accuracies[variant] == full_model] == []
    assert table.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "update-gap.png").exists() == (name == "classifier_bundle")
