"""Trains what a recipe describes, and writes the bundle."""

import json
from pathlib import Path

import torch

from memiml_core.bundle import Bundle, write_bundle
from memiml_core.classification.network import LabellerNetwork
from memiml_core.dialogue.network import GeneratorNetwork
from memiml_core.models import build_network, parts_of
from memiml_training.classification.trainer import ClassifierTrainer
from memiml_training.dialogue.trainer import GeneratorTrainer
from memiml_training.recipe import ClassifierRecipe, Recipe
from memiml_training.stages import Run
from memiml_training.tables import markdown_table


def fit(recipe: Recipe, data: Path, output: Path, run: Run) -> Bundle:
    network = build_network(recipe.model, recipe.seed)
    run.place(network)
    if isinstance(recipe, ClassifierRecipe):
        assert isinstance(network, LabellerNetwork)
        ClassifierTrainer(run, network.keys, recipe, data).meta_train(run, network)
    else:
        assert isinstance(network, GeneratorNetwork)
        GeneratorTrainer(run, network, recipe, data).fit()
    bundle = write_bundle(
        output, recipe.model, parts_of(network), torch.float16 if recipe.half_weights else torch.float32
    )
    (output / "README.md").write_text(_model_card(recipe, run), encoding="utf-8")
    return bundle


def _model_card(recipe: Recipe, run: Run) -> str:
    if isinstance(recipe, ClassifierRecipe):
        sources = recipe.meta.sources + (() if isinstance(recipe.keys, str) else recipe.keys.sources)
        paths = sorted({source.path for source in sources if source.weight})
        backbones = [recipe.model.keys.backbone]
    else:
        paths, backbones = [recipe.path], [recipe.model.keys.backbone, recipe.model.language_model]
    sections = [
        f"# {recipe.model.name}",
        f"A MemIML bundle of the method `{recipe.model.method}`, written by `memiml-train fit`. It holds only the "
        f"trained weights, and builds on {' and '.join(f'`{backbone.name}`' for backbone in backbones)}.",
        f"## Data\n\n{', '.join(f'`{path}`' for path in paths)}. Each set's own terms apply.",
        "## Validation\n\nMeasured during training, on each source's validation split.",
    ]
    for stage, history in run.history.items():
        rows = {f"{figures['step']:.0f}": {k: v for k, v in figures.items() if k != "step"} for figures in history}
        sections.append(f"### {stage}\n\n{markdown_table('step', rows)}")
    sections.append(f"## Recipe\n\n```json\n{json.dumps(recipe.model_dump(exclude_defaults=True), indent=1)}\n```\n")
    return "\n\n".join(sections)
