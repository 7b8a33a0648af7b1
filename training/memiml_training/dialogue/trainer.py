"""Trains a voice model, stage by stage. Each stage freezes what it trained."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from transformers import AttentionInterface

from memiml_core.backbones.packing import ATTENTION_NAME, packed_attention
from memiml_core.dialogue.model.language_model import LanguageModel
from memiml_core.dialogue.model.network import VoiceNetwork
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.method.fast_keys import freeze_keys
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.bundle import trained_weights
from memiml_training.dialogue.activations import Activations
from memiml_training.dialogue.episodes import Curriculum, Memories
from memiml_training.dialogue.stages.confidence import fit_confidence
from memiml_training.dialogue.stages.keys import KeyStage
from memiml_training.dialogue.stages.language_model import fit_language_model
from memiml_training.dialogue.stages.memory import MemoryStage
from memiml_training.dialogue.stages.ownership import fit_ownership
from memiml_training.dialogue.stages.preferences import fit_preferences
from memiml_training.engine.recipe import PreferenceSchedule, SpeakerSchedule, VoiceRecipe
from memiml_training.engine.stages import Run, take_keys


def train_voice(run: Run, network: VoiceNetwork, recipe: VoiceRecipe, data: Path) -> None:
    memories = train_backbones(run, network, recipe, data)
    if recipe.meta.steps:
        stage = MemoryStage(Activations(run.fork(), memories), curriculum_of(run, recipe.meta, data))
        stage.fit(run, memories.learner, recipe.meta, afresh=recipe.start is None)
    if recipe.confidence:
        fit_confidence(run, memories, recipe.confidence)


def train_backbones(run: Run, network: VoiceNetwork, recipe: VoiceRecipe, data: Path) -> Memories:
    """The key network and tagger, then the language model."""
    config = recipe.model
    run.depends_on(config.keys)
    if isinstance(recipe.keys, str):
        bundle = take_keys(network.keys, recipe.keys)
        tagger = {n.removeprefix("tagger."): w for n, w in bundle.weights("theta").items() if n.startswith("tagger.")}
        network.theta.tagger.load_state_dict(tagger)
        run.depends_on(bundle.manifest.sha256["keys"])
    elif recipe.keys.steps:
        stage = KeyStage(run, network.keys, network.theta.tagger, curriculum_of(run, recipe.keys, data))
        stage.fit("keys", recipe.keys, centre=recipe.start is None)
    after_keys = run.fork()
    learner = as_in_training(run, network)
    run.depends_on(config.language_model, config.tuned_layers)
    if recipe.language_model.steps:
        curriculum = curriculum_of(run, recipe.language_model, data)
        with _compiled(learner.model) if recipe.compile else nullcontext():
            fit_language_model(run, Memories(learner), curriculum, recipe.language_model)
    for name, schedule in {"details": recipe.details, "real-details": recipe.real_details}.items():
        if schedule:
            curriculum, splice = curriculum_of(after_keys, schedule, data), schedule is recipe.real_details
            KeyStage(after_keys, network.keys, network.theta.tagger, curriculum, splice).fit(
                name, schedule, centre=False
            )
            run.depends_on(schedule)
    if after_keys.history:
        run.history |= after_keys.history
        learner.keys = as_served(network.keys, run.device)

    def prefer(name: str, schedule: PreferenceSchedule | None) -> None:
        if schedule:
            with _compiled(learner.model) if recipe.compile else nullcontext():
                fit_preferences(run, name, Memories(learner), curriculum_of(run, schedule, data), schedule)

    prefer("preferences", recipe.preferences)
    if recipe.ownership:
        curriculum = curriculum_of(run, recipe.ownership, data)
        fit_ownership(run, network.keys, learner.keys, network.theta.tagger, curriculum, recipe.ownership)
        learner.keys = as_served(network.keys, run.device)
    prefer("practice", recipe.practice)
    return Memories(learner)


def as_in_training(run: Run, network: VoiceNetwork) -> VoiceLearner:
    """A learner whose language model can still be trained, and whose keys are the service's."""
    learner = VoiceLearner(network, "training")
    learner.keys = as_served(network.keys, run.device)
    return learner


def curriculum_of(run: Run, schedule: SpeakerSchedule, data: Path) -> Curriculum:
    curriculum = Curriculum(schedule.sources, data, run.seed)
    run.depends_on([episode.excerpts[0].messages for _, episodes in curriculum.training for episode in episodes])
    return curriculum


@contextmanager
def _compiled(model: LanguageModel) -> Iterator[None]:
    """Within it the backbone's layers run compiled, but for attention, whose layout changes with every batch."""
    layers = model.backbone.base_model.layers
    AttentionInterface.register(ATTENTION_NAME, torch.compiler.disable(packed_attention))
    for layer in layers:
        layer.forward = torch.compile(layer.forward, dynamic=True)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
        AttentionInterface.register(ATTENTION_NAME, packed_attention)


def as_served(trained: KeyNetwork, device: torch.device) -> KeyNetwork:
    """A copy of the key network in its fast form, which retrieves and tags as the service will."""
    keys = KeyNetwork(trained.config)
    keys.load_state_dict(trained_weights(trained), strict=False)
    keys.form = freeze_keys(keys.requires_grad_(False).eval(), device, "auto")
    return keys
