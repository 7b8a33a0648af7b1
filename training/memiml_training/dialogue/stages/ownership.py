"""The tagger learns whose a name or a link is, while every key is held near where it was.

The earlier stages teach it what a name looks like. Left at that, it also takes out the voice's own friends and pages.
"""

import math
import random
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from memiml_core.dialogue.model.tagger import THRESHOLD, DetailTagger, EncodedExchange
from memiml_core.dialogue.remembering import ExchangeBatch
from memiml_core.method.keys import KeyNetwork
from memiml_training.dialogue.disguises import Disguises
from memiml_training.dialogue.episodes import Curriculum, Episode
from memiml_training.dialogue.marks import Marked, kinds_of, marked_in, tagging_loss
from memiml_training.engine.recipe import Schedule
from memiml_training.engine.stages import Figures, Run, trainable

_EXCHANGES_A_STEP, _ANCHORS_A_STEP, _ANCHOR = 24, 8, 30.0
_CAUTION = 4
"""In the end the odds that a word is private are raised by this much. That misses a third fewer on validation."""
_TELLING = re.compile(r"[^.!?] [A-Z][a-z]|\d{3}|[$£€]|\w/\w|^[A-Z][a-z]+[,.!]")
"""A line with a word that could be mistaken for a detail."""
_MAY_ADDRESS = re.compile(r"^@.*\b[A-Z][a-z]+[,!]")
"""A desk that answers a handle may know the name behind it, and real data marks none."""


def fit_ownership(
    run: Run, network: KeyNetwork, before: KeyNetwork, tagger: DetailTagger, curriculum: Curriculum, schedule: Schedule
) -> None:
    """`before` is a frozen copy of the network, whose keys the other stages were trained on."""
    weights, sources = zip(*((weight, _known(episodes)) for weight, episodes in curriculum.training), strict=True)
    telling = [[m for m in marked if any(m.details or ()) or _TELLING.search(m.exchange.text)] for marked in sources]
    disguises = Disguises([each for marked in sources for each in marked])

    def outputs(marked: Sequence[Marked]) -> tuple[Tensor, Tensor, Tensor]:
        """Each word's logits and its kind, and for the first few exchanges their keys' cosines with what they were."""
        encoded = [EncodedExchange.of(network, each.exchange) for each in marked]
        anchored = ExchangeBatch(network, [each.exchange for each in marked[:_ANCHORS_A_STEP]])
        with run.autocast():
            states = network.states([*anchored.inputs, *(each.ids for each in encoded[_ANCHORS_A_STEP:])])
        with torch.no_grad():
            old_keys = anchored.keys(before.states(anchored.inputs))
        cosines = (anchored.keys(states[: len(anchored.inputs)]) * old_keys).sum(1)
        logits = tagger(encoded, [*states[: len(anchored.encoded)], *states[len(anchored.inputs) :]])
        kinds = [kind for pair in zip(marked, encoded, strict=True) for kind in kinds_of(*pair)]
        return logits, logits.new_tensor(kinds).long(), cosines

    def loss(_: int, rng: random.Random) -> Tensor:
        numbers = rng.choices(range(len(sources)), weights, k=_EXCHANGES_A_STEP)
        drawn = [rng.choice((rng.random() < 0.8 and telling[number]) or sources[number]) for number in numbers]
        logits, kinds, cosines = outputs([disguises.of(rng, each) for each in drawn])
        return tagging_loss(logits, kinds) / len(drawn) + _ANCHOR * (1 - cosines.mean())

    def validate() -> Figures:
        marked = [each for episodes in curriculum.validation.values() for each in _known(episodes)]
        parts = [outputs(marked[start : start + 32]) for start in range(0, len(marked), 32)]
        if not parts:
            return {}
        logits, kinds, cosines = map(torch.cat, zip(*parts, strict=True))
        found = logits.softmax(1)[:, 0] < 1 - THRESHOLD
        right = int((kinds[found] > 0).sum())
        return {
            "% of private words found": 100 * right / max(1, int((kinds > 0).sum())),
            "% of found words private": 100 * right / max(1, int(found.sum())),
            "% cosine with the earlier keys": 100 * cosines.mean().item(),
        }

    parameters = {name: w for name, w in trainable(keys=network, tagger=tagger).items() if "centre" not in name}
    run.stage("ownership", schedule, parameters, loss, validate)
    tagger.layers[-1].get_parameter("bias").data[0] -= math.log(_CAUTION)


def _known(episodes: Sequence[Episode]) -> list[Marked]:
    """The exchanges of these episodes' speakers whose details are known."""
    return [
        marked
        for speaker in dict.fromkeys(episode.speaker for episode in episodes)
        for marked in marked_in(speaker, [*speaker.past, *speaker.new])
        if marked.details and (speaker.details or not _MAY_ADDRESS.search(marked.exchange.text))
    ]
