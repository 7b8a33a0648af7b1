"""How well a task's examples teach it, by cross-validation, and which of them look wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import cast

import torch

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.runtime.learner import Features
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.examples import Example, Labelled, MultiLabelled
from memiml_core.types.predictions import LabelPrediction
from memiml_core.types.reports import Confusion, Contradiction, LabelFigures, Report, Suspect
from memiml_core.types.steps import Steps

_FOLDS = 5
_LISTED = 100
_CONFUSIONS = 10_000
_SURE = 0.6
_AT_ONCE = 64

Taught = Labelled | MultiLabelled


def cross_validate(
    learner: ClassificationLearner, support: Sequence[Example], features: Sequence[Features]
) -> Steps[Report]:
    """Predicts each example from a task made of four fifths of the others."""
    examples = cast(Sequence[Taught], support)
    counts = Counter(label for example in examples for label in example.label_set)
    ranks = []
    for example in examples:
        ranks.append((example.label_set, example.digest, example.identity))
        yield None
    order = sorted(range(len(examples)), key=ranks.__getitem__)
    testable = [i for i in order if all(counts[label] > 1 for label in examples[i].label_set)]
    results: list[tuple[Taught, LabelPrediction]] = []
    for fold in range(min(_FOLDS, len(testable))):
        held_out = testable[fold::_FOLDS]
        kept = sorted(set(order) - set(held_out))
        state = yield from learner.learn(examples[0].kind, [examples[i] for i in kept], [features[i] for i in kept])
        for start in range(0, len(held_out) if state.memory else 0, _AT_ONCE):
            rows = held_out[start : start + _AT_ONCE]
            keys = torch.cat([features[i]["keys"].to(learner.device) for i in rows]).float()
            texts = [examples[i].text for i in rows]
            predictions = yield from learner.label(state, texts, keys, [False] * len(rows), top_k=1)
            results += zip([examples[i] for i in rows], predictions, strict=True)
    if not results:
        raise TaskConflictError("Nothing to report yet: post a second example of some label, and at least two labels.")
    contradictions = yield from _contradictions([examples[i] for i in order])
    return (yield from _summarise(results, counts, contradictions))


def _summarise(
    results: Sequence[tuple[Taught, LabelPrediction]],
    counts: Counter[str],
    contradictions: list[Contradiction],
) -> Steps[Report]:
    asked, given, right = Counter[str](), Counter[str](), Counter[str]()
    confusions = Counter[tuple[str, str]]()
    suspects, exact = [], 0
    for example, prediction in results:
        taught = set(example.label_set)
        got = set(prediction.labels or ()) if prediction.label is None else {prediction.label}
        asked.update(taught)
        given.update(got)
        right.update(taught & got)
        confusions.update((missed, extra) for missed in sorted(taught - got) for extra in sorted(got - taught))
        exact += taught == got
        if taught != got and prediction.confidence >= _SURE:
            found = {"labels": sorted(taught), "predicted": sorted(got), "confidence": prediction.confidence}
            suspects.append(Suspect.model_validate(found | {"id": example.identity, "text": example.text}))
        yield None
    return Report(
        evaluated=len(results),
        accuracy=exact / len(results),
        labels={
            label: LabelFigures(
                examples=count,
                accuracy=right[label] / asked[label] if asked[label] else None,
                precision=right[label] / given[label] if given[label] else None,
            )
            for label, count in sorted(counts.items())
        },
        confusions=[
            Confusion(label=a, predicted=b, count=count) for (a, b), count in confusions.most_common(_CONFUSIONS)
        ],
        mislabelled=sorted(suspects, key=lambda suspect: -suspect.confidence)[:_LISTED],
        contradictions=contradictions[:_LISTED],
    )


def _contradictions(examples: Sequence[Taught]) -> Steps[list[Contradiction]]:
    twins = defaultdict(list)
    for example in examples:
        twins["".join(filter(str.isalnum, example.text.casefold())) or example.text].append(example)
        yield None
    return [
        Contradiction(
            ids=[e.identity for e in group],
            text=group[0].text,
            labels=sorted({x for e in group for x in e.label_set}),
        )
        for group in twins.values()
        if len({example.label_set for example in group}) > 1
    ]
