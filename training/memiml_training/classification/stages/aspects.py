"""Teaches θ which clauses bear on an aspect and what they say of it, from MAMS and from model-written phrases."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot, softplus
from torch.nn.utils.rnn import pad_sequence

from memiml_core.classification.fitting.difficulty import leave_one_out_cosines
from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.classification.texts.clauses import opinions_in
from memiml_training.classification.episode_loss import KeyTable
from memiml_training.datasets.opinions import Opinion, disagreeing, mams_opinions, written_opinions
from memiml_training.engine.recipe import AspectSchedule
from memiml_training.engine.stages import Figures, Run, trainable

_OPINIONS_AT_ONCE = 128
_SCALE = 3.0
_WRITTEN_SENTENCES = 3000
_POLARITY_PENALTY = 0.3
"""Keeps the encoder's own verdict on a clause unless there is reason to change it."""


def learn_aspects(run: Run, network: LabellerNetwork, keys: KeyTable, schedule: AspectSchedule, data: Path) -> None:
    assert network.guided
    guide, aspects = network.guided.guide, network.guided.aspects

    def read(split: str, terms: bool) -> list[Opinion]:
        return [opinion for each in disagreeing(mams_opinions(data / schedule.path, split, terms)) for opinion in each]

    train = read("train", False) + read("train", True), written_opinions("train", _WRITTEN_SENTENCES)
    valid = {"mams": read("val", False), "unseen phrases": written_opinions("val", _WRITTEN_SENTENCES // 10)}
    everything = [opinion for opinions in (*train, *valid.values()) for opinion in opinions]
    clauses = {opinion.text: opinions_in(opinion.text) for opinion in everything}
    keys.add(text for opinion in everything for text in (opinion.aspect, *clauses[opinion.text]))

    def loss_and_accuracy(opinions: Sequence[Opinion]) -> tuple[Tensor, float]:
        """Each opinion is classified by the class means of the others, and by its side of the sentiment axis."""
        padded = pad_sequence([keys[clauses[opinion.text]] for opinion in opinions], batch_first=True)
        aspect_keys = keys[(opinion.aspect for opinion in opinions)]
        focused = network.aspect_key(padded, aspect_keys)
        truths = torch.tensor([int(opinion.label == "positive") for opinion in opinions], device=run.device)
        # Points are not scaled back to length 1, so that the loss prefers clauses with a clear opinion.
        logits = _SCALE * leave_one_out_cosines(focused - focused.mean(0), one_hot(truths, 2).to(focused))
        margins = (2 * truths - 1) * guide.sentiment(normalize(focused * guide.scales))[:, 0]
        changes = aspects.polarity(padded, aspect_keys).square().sum(1).mean()
        loss = cross_entropy(logits, truths) + softplus(-2 * margins).mean() + _POLARITY_PENALTY * changes
        return loss, (logits.argmax(1) == truths).float().mean().item()

    def loss(_: int, rng: random.Random) -> Tensor:
        batches = (rng.sample(opinions, min(_OPINIONS_AT_ONCE, len(opinions))) for opinions in train)
        return torch.stack([loss_and_accuracy(batch)[0] for batch in batches]).mean()

    def validate() -> Figures:
        return {name: loss_and_accuracy(opinions)[1] for name, opinions in valid.items()}

    run.stage("aspects", schedule, trainable(aspects=aspects), loss, validate)
