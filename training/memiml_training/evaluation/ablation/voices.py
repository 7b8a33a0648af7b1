"""Meta-trains a voice model with each part of the method removed, and compares them on the same activations."""

import math
from pathlib import Path
from typing import Any

import torch

from memiml_core.dialogue.model.network import VoiceNetwork
from memiml_core.models import build_network
from memiml_training.dialogue.activations import Activations, token_losses
from memiml_training.dialogue.episodes import Memories, episodes_of
from memiml_training.dialogue.stages.memory import MemoryStage
from memiml_training.dialogue.trainer import as_in_training, curriculum_of, train_backbones
from memiml_training.engine.recipe import VoiceRecipe
from memiml_training.engine.stages import Figures, Run, start_from
from memiml_training.engine.tables import markdown_table
from memiml_training.evaluation.replies.measures import gap
from memiml_training.evaluation.replies.meta_test import DATA_SETS

VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "whole": {},
    "no token memory": {"token_memory": {"reader": "none"}},
    "plain vote": {"token_memory": {"reader": "vote"}},
    "no inner loop": {"inner_loop": {"steps": 0}},
}
_EPISODES_EACH = {"realtalk": (10, 150), "customer_care": (40, 100)}
"""For each data set: at most how many of a speaker's episodes are scored, and their size in words."""


def ablate_voice(
    recipe: VoiceRecipe, data: Path, output: Path, run: Run, steps: int | None, trained: str | None
) -> str:
    """Returns the table, and writes it to the folder `output`. `trained` is a bundle that has the backbones."""
    network = build_network(recipe.model, recipe.seed)
    assert isinstance(network, VoiceNetwork)
    if trained:
        start_from(run, network, trained)
    run.place(network)
    memories = Memories(as_in_training(run, network)) if trained else train_backbones(run, network, recipe, data)
    activations = Activations(run.fork(), memories)
    stage = MemoryStage(activations, curriculum_of(run, recipe.meta, data))
    tests = {}
    for name, (most, words) in _EPISODES_EACH.items():
        by_speaker = [episodes_of(speaker, words) for speaker in DATA_SETS[name](data / name, "test", None)]
        tests[name] = activations.of([e for episodes in by_speaker for e in episodes[:: 1 + len(episodes) // most]])
    losses: dict[str, dict[str, list[list[float]]]] = {}
    for variant, changes in VARIANTS.items():
        parts = {part: getattr(recipe.model, part).model_copy(update=fields) for part, fields in changes.items()}
        network.config = recipe.model.model_copy(update=parts)
        stage.fit(run.fork(), memories.learner, recipe.meta.model_copy(update={"steps": steps or recipe.meta.steps}))
        with torch.no_grad():
            losses[variant] = {n: [token_losses(memories.learner, t).tolist() for t in tests[n]] for n in tests}
    table: dict[str, Figures] = {}
    for name in tests:
        whole = [sum(task) for task in losses["whole"][name]]
        for variant, found in losses.items():
            totals, sizes = [sum(task) for task in found[name]], [len(task) for task in found[name]]
            figures = {"tokens": sum(sizes), "perplexity per token": math.exp(sum(totals) / sum(sizes))}
            speakers = [task.name for task in tests[name]]
            table[f"{name}: {variant}"] = figures | ({} if variant == "whole" else gap(totals, whole, sizes, speakers))
    output.mkdir(parents=True, exist_ok=True)
    (output / f"{recipe.model.name}.md").write_text(text := markdown_table("variant", table), encoding="utf-8")
    return text
