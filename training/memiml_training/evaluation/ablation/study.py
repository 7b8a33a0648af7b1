"""Trains each variant over several seeds on one key network, and tabulates their accuracies."""

import copy
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeVar

import torch

from memiml_core.classification.guidance.names import name_in_words
from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.models import build_network, parts_of
from memiml_core.runtime.bundle import Bundle
from memiml_core.types.config import DminConfig, Frozen
from memiml_core.types.errors import InvalidInputError
from memiml_training.classification.benchmarks import SINGLE_LABEL
from memiml_training.classification.episode_loss import run_episode
from memiml_training.classification.episodes import Episode
from memiml_training.classification.targets.sets import named_set
from memiml_training.classification.trainer import ClassifierTrainer
from memiml_training.datasets.labelled import BenchmarkTask
from memiml_training.engine.recipe import ClassifierRecipe, Recipe
from memiml_training.engine.stages import Figures, Run
from memiml_training.engine.tables import markdown_table
from memiml_training.evaluation.ablation import plots
from memiml_training.evaluation.ablation.variants import DMIN_VARIANTS, MEMIML_VARIANTS, Variant

C = TypeVar("C", bound=Frozen)

STORE_RATIOS = (0.2, 0.5)
NEIGHBOURS = (1, 50)
_QUERIES = 2000
"""About how many of a benchmark's queries a study uses."""


class Study:
    def __init__(self, recipe: ClassifierRecipe, data: Path, run: Run) -> None:
        self.recipe, self.run = recipe, run
        self.keys = build_network(recipe.model, recipe.seed).keys
        run.place(self.keys)
        self.trainer = ClassifierTrainer(run, self.keys, recipe, data)
        self.benchmarks = _benchmarks(data)
        for episodes in self.benchmarks.values():
            self.trainer.keys.add(text for episode in episodes for text in episode.texts())
        self.results: dict[str, list[Figures]] = defaultdict(list)
        self.gaps: dict[str, list[list[Figures]]] = defaultdict(list)

    def train(self, name: str, variant: Variant, seed: int) -> LabellerNetwork:
        config = _changed(self.recipe.model, variant.settings)
        torch.manual_seed(seed)
        network = variant.network(config, self.keys) if variant.network else build_network(config, seed, self.keys)
        assert isinstance(network, LabellerNetwork)
        network.to(self.run.device)
        if variant.trained:
            run = self.run.fork(seed)
            plotted = name in ("MemIML", "MAML")
            self.trainer.meta_stage(run, network, lambda: self._update_gap(network) if plotted else {})
            self.gaps[name].append(run.history["meta"])
        return network

    @torch.no_grad()
    def measure(
        self,
        name: str,
        network: LabellerNetwork,
        settings: Mapping[str, Any],
        ratio: float | None = None,
        withheld: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds a row: each benchmark's accuracy with some settings, or some fields of its episodes, changed."""

        def accuracy(episode: Episode) -> float:
            capacity = {"memory.capacity": round(ratio * len(episode.support))} if ratio else {}
            variant = with_settings(network, {**settings, **capacity})
            return 100 * run_episode(variant, self.trainer.keys, replace(episode, **withheld or {})).accuracy

        figures = {benchmark: fmean(map(accuracy, episodes)) for benchmark, episodes in self.benchmarks.items()}
        self.results[name].append(figures | {"mean": fmean(figures.values())})

    def _update_gap(self, network: LabellerNetwork) -> Figures:
        """Figure 2: the queries' loss with the initial head alone, and with the adapted model."""
        corpus = self.trainer.corpus
        splits = {
            "training": [corpus.episode(random.Random(number), 32) for number in range(24)],
            "held-out": [episode for episodes in corpus.validation_episodes(2).values() for episode in episodes],
        }
        figures = {}
        for moment, settings in {"before": {"inner_loop.steps": 0, "beta": 1}, "after": {}}.items():
            variant = with_settings(network, settings)
            for split, episodes in splits.items():
                if episodes := [episode for episode in episodes if episode.kind in network.kinds]:
                    losses = [run_episode(variant, self.trainer.keys, episode).loss.item() for episode in episodes]
                    figures[f"{split} {moment}"] = fmean(losses)
        return figures


def run_study(
    recipe: Recipe, data: Path, output: Path, run: Run, seeds: int, steps: int | None, trained: str | None
) -> str:
    """Writes the tables and plots under `output`, and returns the table. `trained` is a bundle that has the keys."""
    if not isinstance(recipe, ClassifierRecipe) or recipe.model.method == "fine-tuned":
        raise InvalidInputError("`ablate` takes a recipe of the method classifier or dmin.")
    steps = steps or recipe.meta.steps
    schedule = {"meta.steps": steps, "meta.validate_every": max(1, steps // 4), "meta.checkpoint_every": steps}
    recipe = _changed(recipe, schedule | {"keys": trained or recipe.keys})
    study, is_dmin = Study(recipe, data, run), isinstance(recipe.model, DminConfig)
    variants = DMIN_VARIANTS if is_dmin else MEMIML_VARIANTS
    for seed in range(seeds):
        for name, variant in variants.items():
            network = study.train(name, variant, seed)
            study.measure(name, network, {})
            if variant is next(iter(variants.values())):
                study.measure("No names", network, {}, withheld={"meanings": {}})
                study.measure("No pile", network, {}, withheld={"pile": []})
                study.measure("No names, no pile", network, {}, withheld={"meanings": {}, "pile": []})
            if name == "MemIML":
                study.measure("MemIML with β = 1 at test time", network, {"beta": 1})
                for ratio in STORE_RATIOS:
                    study.measure(f"Store ratio {ratio}", network, {}, ratio)
                for count in NEIGHBOURS:
                    study.measure(f"Neighbours {count}", network, {"memory.neighbours": count})
    if is_dmin and isinstance(recipe.keys, str):
        study.measure(f"The bundle `{recipe.keys}`", _reference(study, Bundle.open(recipe.keys)), {})
    table = markdown_table("Variant", {name: _summary(runs) for name, runs in study.results.items()})
    output.mkdir(parents=True, exist_ok=True)
    (output / f"{recipe.model.name}.md").write_text(table + "\n", encoding="utf-8")
    plots.accuracies(study.results, output / f"{recipe.model.name}.png")
    if not is_dmin:
        plots.update_gaps({name: study.gaps[name] for name in ("MAML", "MemIML")}, output / "update-gap.png")
    return table


def _benchmarks(data: Path) -> dict[str, list[Episode]]:
    """Only those that say so have names and a pile."""
    plain = ("arsc", "banking77-10shot", "banking77-broad", "huffpost-10way-5shot")
    benchmarks = {name: _episodes(SINGLE_LABEL[name](data, "test")[:40], hinted=False) for name in plain}
    for name, shots in product(("banking77", "huffpost"), (1, 5)):
        draws = [named_set(name, data, "test").draw(shots, seed) for seed in range(2)]
        benchmarks[f"{name}-{shots}shot+names+pile"] = _episodes(draws, hinted=True)
    return benchmarks


def _episodes(tasks: Sequence[BenchmarkTask], hinted: bool) -> list[Episode]:
    episodes = []
    for task in tasks:
        queries = random.Random(0).sample(task.queries, min(len(task.queries), max(50, _QUERIES // len(tasks))))
        support, asked = ({text: (label,) for text, label in rows} for rows in (task.support, queries))
        episode = Episode("classification", dict(support), {t: x for t, x in asked.items() if t not in support}, {})
        names = {label: (name_in_words(label),) for _, label in task.support}
        episodes.append(replace(episode, meanings=dict(names), pile=task.pile) if hinted else episode)
    return episodes


def _reference(study: Study, bundle: Bundle) -> LabellerNetwork:
    network = build_network(bundle.manifest.model, keys=study.keys)
    assert isinstance(network, LabellerNetwork)
    for part, module in parts_of(network).items():
        bundle.load_into(module, part)
    return network.to(study.run.device)


def with_settings(network: LabellerNetwork, settings: Mapping[str, Any]) -> LabellerNetwork:
    """A network that shares these weights, with changes to the settings that `fit` and `score` read from `config`."""
    variant = copy.copy(network)
    variant.config = _changed(network.config, settings)
    return variant


def _changed(config: C, settings: Mapping[str, Any]) -> C:
    for path, value in settings.items():
        name, _, rest = path.partition(".")
        config = config.model_copy(update={name: _changed(getattr(config, name), {rest: value}) if rest else value})
    return config


def _summary(runs: Sequence[Figures]) -> dict[str, str]:
    """Means over seeds, with their standard deviations."""
    columns = {name: [figures[name] for figures in runs] for name in runs[0]}
    return {
        name: f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")
        for name, values in columns.items()
    }
