"""Estimates how well a task will do on new texts, from its own examples."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, cast

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.classification.reporting import suspects
from memiml_core.classification.reporting.figures import Counts
from memiml_core.classification.reporting.headline import estimate
from memiml_core.classification.reporting.outcomes import Forecast, Outcome
from memiml_core.classification.reporting.verdicts import verdict
from memiml_core.runtime.learner import Features, in_order
from memiml_core.runtime.state import TaskState
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.examples import Declaration, Example, Judged, Unlabelled
from memiml_core.types.predictions import LabelPrediction
from memiml_core.types.reports import Report
from memiml_core.types.steps import Steps, collect

_MOST_FOLDS, _FOLDS_OF_LARGE_TASKS, _LARGE = 10, 5, 1000
_AT_ONCE = 64
_PILE_SAMPLE = 1000


class Task(NamedTuple):
    learner: ClassificationLearner
    state: TaskState
    examples: Sequence[Example]
    features: Sequence[Features]


class Tests(NamedTuple):
    outcomes: list[Outcome]
    doubts: list[float]
    kept_share: float
    """Of its label's examples, the share that a tested example's fold learned from, on average."""


def cross_validate(task: Task) -> Steps[Report]:
    """Predicts each labelled example from a task that lacks it."""
    judged = {row: e for row in in_order(task.examples) if isinstance(e := task.examples[row], Judged)}
    wordings = yield from collect(map(suspects.wording, judged.values()))
    tests = yield from run_folds(task, folds_of(judged, wordings))
    if not tests.outcomes:
        raise TaskConflictError(
            "Nothing to report yet: the task needs two labels, and two examples of some label or one of a declared "
            "label. Or evaluate it against other examples."
        )
    counts, multilabel = (yield from Counts.of(tests.outcomes)), task.state.kind == "multilabel"
    headline = estimate(counts, tests.kept_share, (yield from pile_forecasts(task)), multilabel)
    per_label = Counter(dict.fromkeys(task.state.labels, 0))
    per_label.update(label for example in judged.values() for label in example.label_set)
    untested = sorted(per_label.keys() - counts.taught.keys())
    caveats = [f"{len(untested):,} of the labels, such as {name!r}, had no example to test." for name in untested[:1]]
    return Report(
        **counts.fields(headline, per_label, multilabel),
        **verdict(counts, headline, multilabel, caveats),
        mislabelled=suspects.mislabelled(tests.outcomes, tests.doubts),
        contradictions=(yield from suspects.contradictions(list(judged.values()), wordings)),
    )


def folds_of(judged: dict[int, Judged], wordings: Sequence[str]) -> list[list[int]]:
    """Each fold takes one example of every label in turn.

    Leaving out an example of one label alone would tilt the task against that very label. Copies of a text, and its
    other aspects, leave with it.
    """
    sizes = Counter(label for example in judged.values() for label in example.label_set)
    folds: list[list[int]] = [[] for _ in range(_FOLDS_OF_LARGE_TASKS if len(judged) > _LARGE else _MOST_FOLDS)]
    dealt, fold_of = Counter[str | None](), dict[str, int]()
    for (row, example), wording in zip(judged.items(), wordings, strict=True):
        if wording not in fold_of:
            rarest = min(example.label_set, key=sizes.__getitem__, default=None)
            fold_of[wording] = dealt[rarest] % len(folds)
            dealt[rarest] += 1
        folds[fold_of[wording]].append(row)
    return [fold for fold in folds if fold]


def run_folds(task: Task, folds: Sequence[Sequence[int]]) -> Steps[Tests]:
    learner, state, examples, features = task
    sizes = Counter(label for e in examples if isinstance(e, Judged) for label in e.label_set)
    declared = {e.label for e in examples if isinstance(e, Declaration)}
    outcomes, doubts, kept_shares = [], [], []
    for fold in folds:
        leaving = Counter(label for row in fold for label in examples[row].label_set)
        # An example stays if its label would go with it.
        lost = {label for label, count in leaving.items() if count == sizes[label]} - declared
        if not (tested := [row for row in fold if lost.isdisjoint(examples[row].label_set)]):
            continue
        kept = sorted(set(range(len(examples))) - set(tested))
        lesser = yield from learner.learn(state.kind, [examples[i] for i in kept], [features[i] for i in kept])
        for start in range(0, len(tested) if lesser.memory else 0, _AT_ONCE):
            rows = tested[start : start + _AT_ONCE]
            for row, prediction in zip(rows, (yield from _predict(task, lesser, rows)), strict=True):
                example = cast(Judged, examples[row])
                outcomes.append(Outcome.of(example, prediction))
                doubts.append(suspects.doubt(example, prediction))
                kept_shares += [1 - leaving[label] / sizes[label] for label in example.label_set]
                yield None
    return Tests(outcomes, doubts, sum(kept_shares) / len(kept_shares) if kept_shares else 1)


def pile_forecasts(task: Task) -> Steps[list[Forecast]]:
    """For a sample of the unlabelled texts, less those that the task abstains on."""
    pile = [row for row in in_order(task.examples) if isinstance(task.examples[row], Unlabelled)][:_PILE_SAMPLE]
    forecasts = []
    for start in range(0, len(pile), _AT_ONCE):
        predictions = yield from _predict(task, task.state, pile[start : start + _AT_ONCE])
        forecasts += [Forecast.of(prediction) for prediction in predictions if not prediction.abstain]
    return forecasts


def _predict(task: Task, state: TaskState, rows: Sequence[int]) -> Steps[list[LabelPrediction]]:
    return task.learner.label_encoded(state, [task.examples[row] for row in rows], [task.features[row] for row in rows])
