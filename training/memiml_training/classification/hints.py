"""Gives an episode label names and an unlabelled pile: present, absent or misleading, as users' are."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from memiml_core.classification.guidance.names import described, name_in_words
from memiml_training.classification.episodes import Episode, log_uniform
from memiml_training.datasets.labelled import Task
from memiml_training.datasets.opinions import LEVELS
from memiml_training.engine.recipe import Hints

_OTHER_WORDINGS = [
    dict(zip(LEVELS, wording.split(","), strict=True))
    for wording in (
        "terrible,bad,okay,good,excellent",
        "furious,unhappy,indifferent,happy,delighted",
        "strong complaint,complaint,no opinion,praise,high praise",
        "very neg,neg,neu,pos,very pos",
        "hate,dislike,mixed,like,love",
        "very dissatisfied,dissatisfied,neither,satisfied,very satisfied",
        "strongly critical,critical,factual,favourable,glowing",
    )
]
_ARBITRARY = "alpha,beta,gamma,red,blue,green,north,south,maria,tom,yes,no,true,false,other,misc,first,second,keep,skip"
"""Real words that say nothing of what a label holds."""


def possible_names(task: Task) -> list[str]:
    """Every text that `with_hints` can give as a meaning of one of the task's labels."""
    names = [name_in_words(wording.get(x, x)) for x in task.texts for wording in ({}, *_OTHER_WORDINGS)]
    descriptions = [described(label, text) for label, text in task.descriptions.items()]
    return [text for text in (*names, *descriptions, *_ARBITRARY.split(",")) if text]


def with_hints(episode: Episode, hints: Hints, rng: random.Random, off_subject: Sequence[str]) -> Episode:
    """`off_subject` are texts of another source."""
    labels = sorted({label for labels in episode.support.values() for label in labels})
    support, meanings = episode.support, {}
    if (draw := rng.random()) < hints.names:
        meanings = _true_meanings(episode, labels, rng)
        if meanings and rng.random() < hints.no_examples:
            taught = set(rng.sample(labels, rng.randrange(len(labels)) if rng.random() < 0.25 else 0))
            taught |= set(labels) - meanings.keys()
            support = {text: labels for text, labels in support.items() if labels and taught.issuperset(labels)}
        elif rng.random() < 0.1:
            meanings = {label: texts for label, texts in meanings.items() if rng.random() < 0.6}
    elif draw < hints.names + hints.wrong_names:
        meanings = _wrong_meanings(_true_meanings(episode, labels, rng), labels, rng)
    pile = _pile(episode, hints, rng, off_subject) if rng.random() < hints.pile else []
    return replace(episode, support=support, meanings=meanings, pile=pile)


def _true_meanings(episode: Episode, labels: Sequence[str], rng: random.Random) -> dict[str, tuple[str, ...]]:
    wording = rng.choice(_OTHER_WORDINGS) if set(labels) <= set(LEVELS) and rng.random() < 0.5 else {}
    descriptions = episode.descriptions if rng.random() < 0.5 else {}
    return {
        label: (name, described(label, descriptions[label])) if label in descriptions else (name,)
        for label in labels
        if (name := name_in_words(wording.get(label, label)))
    }


def _wrong_meanings(
    true: Mapping[str, tuple[str, ...]], labels: Sequence[str], rng: random.Random
) -> dict[str, tuple[str, ...]]:
    """Arbitrary words, or the true names with some or all of them changed round."""
    if not true or rng.random() < 0.4:
        words = rng.sample(_ARBITRARY.split(","), _ARBITRARY.count(",") + 1)
        return {label: (word,) for label, word in zip(labels, words, strict=False)}
    moved = rng.sample(sorted(true), len(true) if rng.random() < 0.6 else min(2, len(true)))
    return dict(true) | {label: true[other] for label, other in zip(moved, moved[1:] + moved[:1], strict=True)}


def _pile(episode: Episode, hints: Hints, rng: random.Random, off_subject: Sequence[str]) -> list[str]:
    size, shares = log_uniform(rng, *hints.pile_size), [1.0] * len(episode.spare)
    if rng.random() < hints.skewed:
        shares = [rng.choice([1, 1 / 9, rng.random()]) for _ in shares]
    most = min(size / sum(shares), max(map(len, episode.spare), default=0) / max(shares))
    pile = [
        text
        for texts, share in zip(episode.spare, shares, strict=True)
        for text in rng.sample(texts, min(len(texts), round(most * share)))
    ]
    if rng.random() < hints.off_subject:
        pile += rng.sample(off_subject, min(len(off_subject), round(len(pile) * rng.uniform(0.2, 1.2))))
    return rng.sample(pile, len(pile))
