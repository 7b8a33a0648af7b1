"""Trains what a recipe describes, and writes the bundle."""

from pathlib import Path

import torch

from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.dialogue.model.network import VoiceNetwork
from memiml_core.dialogue.paper.network import GeneratorNetwork
from memiml_core.models import build_network, parts_of
from memiml_core.runtime.bundle import write_bundle
from memiml_training.classification.trainer import ClassifierTrainer
from memiml_training.dialogue.paper_trainer import PaperTrainer
from memiml_training.dialogue.trainer import train_voice
from memiml_training.engine import ranks
from memiml_training.engine.model_card import write_model_card
from memiml_training.engine.recipe import ClassifierRecipe, Recipe, VoiceRecipe
from memiml_training.engine.stages import Run, start_from


def fit(recipe: Recipe, data: Path, output: Path, run: Run) -> None:
    network = build_network(recipe.model, recipe.seed)
    if recipe.start:
        start_from(run, network, recipe.start)
    run.place(network)
    if isinstance(recipe, ClassifierRecipe):
        assert isinstance(network, LabellerNetwork)
        ClassifierTrainer(run, network.keys, recipe, data).meta_train(run, network)
    elif isinstance(recipe, VoiceRecipe):
        assert isinstance(network, VoiceNetwork)
        train_voice(run, network, recipe, data)
    else:
        assert isinstance(network, GeneratorNetwork)
        PaperTrainer(run, network, recipe, data).fit()
    if ranks.is_first():
        write_bundle(output, recipe.model, parts_of(network), torch.float16 if recipe.half_weights else torch.float32)
        write_model_card(output, recipe, run.history)
