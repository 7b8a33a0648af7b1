"""Stage one: tunes the key network, which is frozen afterwards."""

import random
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from transformers import AutoModelForMaskedLM

from memiml_core.backbones.loading import fetch
from memiml_core.classification.fitting.difficulty import leave_one_out_cosines
from memiml_core.classification.fitting.support import multi_hot
from memiml_core.method.keys import KeyNetwork, Tokens
from memiml_training.classification.corpus import Corpus, texts_of
from memiml_training.classification.episodes import Episode, Sample
from memiml_training.engine.encoding import centre_keys, encode
from memiml_training.engine.recipe import KeySchedule
from memiml_training.engine.stages import Figures, Run, trainable

Objective = Callable[[random.Random, Sequence[Tokens], Tensor], Tensor]
"""The loss of some texts, given their labels as rows of ones and zeros."""

_ANCHORED_TOKENS = 400
"""How many of each episode's tokens the pretrained encoder also reads, to measure the embeddings' drift."""


def tune_keys(run: Run, network: KeyNetwork, corpus: Corpus, schedule: KeySchedule, centre: bool) -> None:
    @cache
    def tokens(text: str) -> Tokens:
        ids = network.windows(text)[0]
        half = schedule.max_tokens // 2
        return ids if len(ids) <= schedule.max_tokens else ids[:half] + ids[-half:]

    def targets(sample: Sample, episode: Episode) -> Tensor:
        labels = sorted({label for text_labels in episode.support.values() for label in text_labels})
        return multi_hot(list(sample.values()), labels).to(run.device)

    def loss(_: int, rng: random.Random) -> Tensor:
        episode = corpus.episode(rng, queries=0)
        return objective(rng, [tokens(text) for text in episode.support], targets(episode.support, episode))

    def validate() -> Figures:
        """The accuracy of class means."""
        texts = texts_of(corpus.valid)
        keys = dict(zip(texts, encode(run, network, [tokens(t) for t in texts]), strict=True)) if texts else {}

        def accuracy(episode: Episode) -> float:
            support, queries = (torch.stack([keys[text] for text in s]) for s in (episode.support, episode.queries))
            guesses = (queries @ normalize(targets(episode.support, episode).T @ support).T).argmax(1, keepdim=True)
            return targets(episode.queries, episode).gather(1, guesses).mean().item()

        return {name: fmean(map(accuracy, episodes)) for name, episodes in corpus.validation_episodes(100).items()}

    rng = random.Random(run.seed)
    if centre:
        centre_keys(run, network, [tokens(rng.choice(list(corpus.episode(rng, 0).support))) for _ in range(400)])
    objective = (
        _masked_words(run, network) if schedule.objective == "masked-lm" else _prototypes(run, network, schedule)
    )
    run.stage("keys", schedule, trainable(keys=network), loss, validate)


def _prototypes(run: Run, network: KeyNetwork, schedule: KeySchedule) -> Objective:
    """Classifies each text by the class means of all the others, while embeddings stay near the pretrained ones."""
    pretrained = KeyNetwork(network.config)
    pretrained.centre.data.copy_(network.centre)
    run.place(pretrained)

    def loss(rng: random.Random, inputs: Sequence[Tokens], targets: Tensor) -> Tensor:
        shuffled = rng.sample(range(len(inputs)), len(inputs))
        anchored = shuffled[: 1 + bisect(list(accumulate(len(inputs[i]) for i in shuffled)), _ANCHORED_TOKENS)]
        with run.autocast():
            states = network.states(inputs)
            with torch.no_grad():
                anchors = pretrained.embed(pretrained.states([inputs[i] for i in anchored]))
        drift = 1 - (network.embed([states[i] for i in anchored]) * anchors).sum(1).mean()
        cosines = leave_one_out_cosines(network.pool(states), targets)
        return cross_entropy(schedule.scale * cosines, targets) + schedule.anchor * drift

    return loss


def _masked_words(run: Run, network: KeyNetwork) -> Objective:
    """Appendix B.2's masked-LM tuning, through BERT's frozen word predictor."""
    predictor = fetch(AutoModelForMaskedLM, network.config.backbone, use_safetensors=True).cls
    predictor.requires_grad_(False).to(run.device)
    mask = network.tokenizer.pretrained.mask_token_id

    def loss(rng: random.Random, inputs: Sequence[Tokens], _: Tensor) -> Tensor:
        masked_positions = [rng.sample(range(1, len(ids) - 1), -(-(len(ids) - 2) * 15 // 100)) for ids in inputs]
        masked = [
            [mask if i in positions else t for i, t in enumerate(ids)]
            for ids, positions in zip(inputs, masked_positions, strict=True)
        ]
        words = [ids[i] for ids, positions in zip(inputs, masked_positions, strict=True) for i in positions]
        with run.autocast():
            logits = predictor(
                torch.cat([s[positions] for s, positions in zip(network.states(masked), masked_positions, strict=True)])
            )
        return cross_entropy(logits.float(), torch.tensor(words, device=run.device))

    return loss
