"""Stage one: tunes the key network so that texts of one label lie near their class mean."""

import random
from bisect import bisect
from functools import cache
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from memiml_core.keys import KeyNetwork, Tokens
from memiml_training.classification.corpus import Corpus, Episode
from memiml_training.encoding import centre_keys, encode
from memiml_training.recipe import KeySchedule
from memiml_training.stages import Figures, Run, trainable

_ANCHORED_TOKENS = 400
"""How much of each episode the pretrained encoder reads too."""


def tune_keys(run: Run, network: KeyNetwork, corpus: Corpus, schedule: KeySchedule) -> None:
    @cache
    def tokens(text: str) -> Tokens:
        ids = network.windows(text)[0]
        half = schedule.max_tokens // 2
        return ids if len(ids) <= schedule.max_tokens else ids[:half] + ids[-half:]

    def loss(_: int, rng: random.Random) -> Tensor:
        sample = corpus.episode(rng, queries=0).support
        inputs = [tokens(text) for text in sample.texts]
        shuffled = rng.sample(range(len(inputs)), len(inputs))
        anchored = shuffled[: 1 + bisect(list(accumulate(len(inputs[i]) for i in shuffled)), _ANCHORED_TOKENS)]
        with run.autocast():
            states = network.states(inputs)
            with torch.no_grad():
                targets = pretrained.embed(pretrained.states([inputs[i] for i in anchored]))
        drift = 1 - (network.embed([states[i] for i in anchored]) * targets).sum(1).mean()
        classes = torch.tensor(sample.classes, device=run.device)
        return _leave_one_out_loss(network.pool(states), classes, schedule.scale) + schedule.anchor * drift

    def validate() -> Figures:
        texts = list(dict.fromkeys(text for tasks in corpus.valid for text in tasks.texts()))
        keys = dict(zip(texts, encode(run, network, [tokens(t) for t in texts]), strict=True)) if texts else {}

        def accuracy(episode: Episode) -> float:
            support, queries = (torch.stack([keys[t] for t in s.texts]) for s in (episode.support, episode.queries))
            members = one_hot(torch.tensor(episode.support.classes)).to(support)
            guesses = (queries @ normalize(members.T @ support).T).argmax(1).cpu()
            return (guesses == torch.tensor(episode.queries.classes)).float().mean().item()

        return corpus.validate(accuracy)

    rng = random.Random(run.seed)
    centre_keys(run, network, [tokens(rng.choice(corpus.episode(rng, 0).support.texts)) for _ in range(400)])
    pretrained = KeyNetwork(network.config)
    pretrained.centre.data.copy_(network.centre)
    run.place(pretrained)
    run.stage("keys", schedule, trainable(keys=network), loss, validate)


def _leave_one_out_loss(keys: Tensor, classes: Tensor, scale: float) -> Tensor:
    """Classifies each text by the class means of all the others, so that every text is also a query."""
    members = one_hot(classes).to(keys)
    others = (members.T @ keys)[None] - members[:, :, None] * keys[:, None]
    return cross_entropy(scale * torch.einsum("nd,ncd->nc", keys, normalize(others, dim=2)), classes)
