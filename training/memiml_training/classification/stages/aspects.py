"""Teaches θ which clauses bear on an aspect, from MAMS sentences that praise one thing and blame another."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot
from torch.nn.utils.rnn import pad_sequence

from memiml_core.classification.fitting.difficulty import leave_one_out_cosines
from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.classification.texts.clauses import clauses_of
from memiml_training.classification.episode_loss import KeyTable
from memiml_training.datasets.opinions import Opinion, disagreeing, mams_opinions
from memiml_training.engine.recipe import AspectSchedule
from memiml_training.engine.stages import Figures, Run, trainable

_OPINIONS_AT_ONCE = 128
_SCALE = 3.0


def learn_aspects(run: Run, network: LabellerNetwork, keys: KeyTable, schedule: AspectSchedule, data: Path) -> None:
    assert network.guided

    def read(split: str, terms: bool) -> list[Opinion]:
        return [opinion for each in disagreeing(mams_opinions(data / schedule.path, split, terms)) for opinion in each]

    train, valid = read("train", False) + read("train", True), read("val", False)
    clauses = {opinion.text: clauses_of(opinion.text) for opinion in train + valid}
    keys.add(text for opinion in train + valid for text in (opinion.aspect, *clauses[opinion.text]))

    def logits_and_truths(opinions: Sequence[Opinion]) -> tuple[Tensor, Tensor]:
        """Each opinion is classified by the class means of the others."""
        padded = pad_sequence([keys[clauses[opinion.text]] for opinion in opinions], batch_first=True)
        focused = network.aspect_key(padded, keys[(opinion.aspect for opinion in opinions)])
        truths = torch.tensor([int(opinion.label == "positive") for opinion in opinions], device=run.device)
        # Points are not scaled back to length 1, so that the loss prefers clauses with a clear opinion.
        return _SCALE * leave_one_out_cosines(focused - focused.mean(0), one_hot(truths, 2).to(focused)), truths

    def loss(_: int, rng: random.Random) -> Tensor:
        return cross_entropy(*logits_and_truths(rng.sample(train, min(_OPINIONS_AT_ONCE, len(train)))))

    def validate() -> Figures:
        logits, truths = logits_and_truths(valid)
        return {"mams": (logits.argmax(1) == truths).float().mean().item()}

    run.stage("aspects", schedule, trainable(aspects=network.guided.aspects), loss, validate)
