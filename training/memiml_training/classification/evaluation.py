"""The meta-test for classifiers, through `adapt` and `predict` as a caller would run them."""

import random
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.types.errors import InvalidInputError
from memiml_training.classification.benchmarks import SINGLE_LABEL, banking
from memiml_training.classification.measures import auroc
from memiml_training.classification.targets import choosing, tags_and_aspects, unseen
from memiml_training.classification.targets.scoring import aliases, answers, given, score_tasks
from memiml_training.datasets import opinions, short_texts
from memiml_training.datasets.labelled import Split
from memiml_training.engine.stages import Figures

_UNSEEN = {f"unseen-{shots}shot": shots for shots in (0, 1, 5, 20)}
BENCHMARKS = (*SINGLE_LABEL, *_UNSEEN, "umsab", "mams", "nlupp", "next", "arsc-swapped", "out-of-scope", "goemotions")
_EXTRAS = ("names", "pile", *unseen.SPOILED_PILES)


def evaluate_classifier(learner: ClassificationLearner, benchmark: str, data: Path, split: Split) -> Figures:
    """Labels get meaningless names, and there is no pile, unless `+names` or `+pile` follows the benchmark's name."""
    name, *extras = benchmark.split("+")
    if name not in BENCHMARKS or not set(extras) <= set(_EXTRAS if name in _UNSEEN else _EXTRAS[:2]):
        raise InvalidInputError(
            f"Unknown benchmark {benchmark!r}. Choose from {', '.join(BENCHMARKS)}, with or without +names and +pile."
        )
    label = partial(answers, learner)
    if name in SINGLE_LABEL:
        return score_tasks(label, SINGLE_LABEL[name](data, split), extras)
    if name in _UNSEEN:
        return unseen.score_sets(label, _UNSEEN[name], extras, data, split)
    if name == "umsab":
        tasks = {language: SINGLE_LABEL[f"umsab-{language}"](data, split) for language in opinions.UMSAB_LANGUAGES}
        return unseen.side_by_side({language: score_tasks(label, each, extras) for language, each in tasks.items()})
    special = {
        "mams": tags_and_aspects.mams,
        "nlupp": tags_and_aspects.nlupp,
        "next": choosing.chosen_against_random,
        "arsc-swapped": _swapped,
        "out-of-scope": _out_of_scope,
        "goemotions": _multilabel,
    }
    return special[name](learner, extras, data, split)


def _swapped(learner: ClassificationLearner, extras: Collection[str], data: Path, split: Split) -> Figures:
    """Every name misleads. A model that trusted names over examples would score 100 less its usual accuracy."""
    other = {"positive": "negative", "negative": "positive"}
    tasks = [
        replace(
            task, support=[(t, other[x]) for t, x in task.support], queries=[(t, other[x]) for t, x in task.queries]
        )
        for task in SINGLE_LABEL["arsc"](data, split)
    ]
    return score_tasks(partial(answers, learner), tasks, ["names", *extras])


def _out_of_scope(learner: ClassificationLearner, extras: Collection[str], data: Path, split: Split) -> Figures:
    """CLINC150's out-of-scope requests against a 10-shot BANKING77 task's queries."""
    (task,) = banking(10, data, split)
    parts = ["test"] if split == "test" else ["train", "valid"]
    out_of_scope = [text for part in parts for text, _ in short_texts.intent_rows(data / "intents/CLINC150/oos" / part)]
    task = given(task, extras)
    inside, outside = (answers(learner, task, texts) for texts in ([text for text, _ in task.queries], out_of_scope))
    return {
        "AUROC": auroc([p.familiarity for p in inside], [p.familiarity for p in outside]),
        "AUROC by confidence": auroc([p.confidence for p in inside], [p.confidence for p in outside]),
        "abstains": 100 * fmean(p.abstain for p in inside),
        "out-of-scope abstains": 100 * fmean(p.abstain for p in outside),
    }


def _multilabel(learner: ClassificationLearner, extras: Collection[str], data: Path, split: Split) -> Figures:
    """GoEmotions from 20 comments an emotion. `neutral` comments are the ones that should get no label."""
    folder = data / "goemotions"
    pool, asked = (
        [(text, set(labels) - {"neutral"}) for text, labels in short_texts.goemotions_rows(folder, part)]
        for part in ("train", "test" if split == "test" else "dev")
    )
    random.Random(0).shuffle(pool)
    names = sorted(set().union(*(labels for _, labels in pool)))
    support = {text: labels for name in names for text, labels in [row for row in pool if name in row[1]][:20]}
    support |= dict([row for row in pool if not row[1]][:100])
    called = aliases(names, extras)
    state = learner.adapt({"text": text, "labels": [called[x] for x in labels]} for text, labels in support.items())
    names, asked = list(called.values()), [(text, {called[x] for x in labels}) for text, labels in asked]
    predictions = learner.predict(state, [text for text, _ in asked])
    pairs = [(truth, set(p.labels or ())) for (_, truth), p in zip(asked, predictions, strict=True)]

    def f1(labels: set[str]) -> float:
        both = sum(len(truth & predicted & labels) for truth, predicted in pairs)
        return 200 * both / max(1, sum(len(truth & labels) + len(predicted & labels) for truth, predicted in pairs))

    return {
        "micro F1": f1(set(names)),
        "macro F1": fmean(f1({name}) for name in names),
        "neutral gets none": 100 * fmean(not predicted for truth, predicted in pairs if not truth),
    }
