import random

import pytest

from memiml_core.classification.reporting import cross_validation, suspects
from memiml_core.classification.reporting.estimates import Prior, recalibrated, wilson
from memiml_core.classification.reporting.evaluation import evaluate
from memiml_core.classification.reporting.figures import Counts
from memiml_core.classification.reporting.headline import estimate
from memiml_core.classification.reporting.outcomes import Forecast, Outcome
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.examples import Labelled, MultiLabelled
from memiml_core.types.predictions import LabelPrediction
from memiml_core.types.steps import run
from memiml_core.types.support_sets import kind_of, support_set
from support.tiny_data import reviews

FLAGS = {"familiarity": 1, "abstain": False, "truncated": False}


def report(classifier, rows):
    examples = support_set(rows)
    features = run(classifier.encode_all(examples))
    state = run(classifier.learn(kind_of(examples), examples, features))
    return run(cross_validation.cross_validate(cross_validation.Task(classifier, state, examples, features)))


def answered(label, predicted, confidence, **fields):
    scores = {"a": 1 - confidence, "b": 1 - confidence, predicted: confidence}
    prediction = LabelPrediction(label=predicted, confidence=confidence, scores=scores, **FLAGS)
    return Outcome.of(Labelled(text="x", label=label, **fields), prediction)


def tagged(labels, predicted):
    scores = {tag: 0.9 if tag in predicted else 0.1 for tag in "abc"}
    prediction = LabelPrediction(labels=list(predicted), confidence=0.9, scores=scores, **FLAGS)
    return Outcome.of(MultiLabelled(text=f"{labels}>{predicted}", labels=list(labels)), prediction)


def fields_of(outcomes, multilabel):
    counts = run(Counts.of(outcomes))
    return counts.fields(counts.plain_headline(), counts.taught, multilabel)


def test_wilsons_interval_at_known_values():
    assert wilson(0.5, 100).interval == pytest.approx((0.4188, 0.5812), abs=1e-4)
    assert wilson(1, 10).interval == pytest.approx((10 / (10 + 1.64485**2), 1), abs=1e-4)


def test_the_figures_of_one_label_a_text():
    outcomes = [answered("a", "a", 0.9)] * 2 + [answered("a", "b", 0.6, id="lost"), answered("b", "b", 0.8)]
    fields = fields_of(outcomes, multilabel=False)
    assert [fields[name] for name in ("accuracy", "balanced_accuracy", "chance")] == pytest.approx(
        [3 / 4, 5 / 6, 3 / 4]
    )
    assert [(c.label, c.predicted, c.count, c.ids) for c in fields["confusions"]] == [("a", "b", 1, ["lost"])]
    assert [tuple(dict(point).values()) for point in fields["coverage"]] == [
        (0.9, 0.5, 1),
        (0.8, 0.75, 1),
        (0.6, 1, 0.75),
    ]


def test_the_figures_of_several():
    fields = fields_of([tagged("ab", "a"), tagged("b", "c"), tagged("a", "a"), tagged("", "")], multilabel=True)
    assert [fields[name] for name in ("f1", "precision", "recall", "accuracy")] == pytest.approx(
        [4 / 7, 2 / 3, 0.5, 0.5]
    )
    assert [(m.label, {case.text for case in m.examples}) for m in fields["missed"]] == [("b", {"ab>a", "b>c"})]
    assert [(m.label, m.count) for m in fields["extra"]] == [("c", 1)]


@pytest.mark.parametrize("truth", [0.1, 0.5, 0.97])
def test_many_tests_overrule_the_models_confidence(truth):
    rng = random.Random(0)
    tested = [(rng.uniform(0.6, 0.99), n < 2000 * truth) for n in range(2000)]
    value, low, high = recalibrated(tested, [confidence for confidence, _ in tested], Prior(0.5, 0.15))
    assert value == pytest.approx(truth, abs=0.005)
    assert low < truth < high < low + 0.08


def test_hard_examples_do_not_drag_the_estimate_down():
    typical = [answered("a", "ab"[n < 4], 0.9) for n in range(40)]
    for fields, pile in (({"picked_for_review": True}, []), ({}, [Forecast(0.9, 1, 0.9)] * 100)):
        counts = run(Counts.of(typical + [answered("a", "ab"[n < 20], 0.5, **fields) for n in range(40)]))
        assert (counts.accuracy, estimate(counts, 1, pile, False).accuracy.value) == pytest.approx((0.7, 0.9), abs=0.04)


def test_each_fold_leaves_out_every_label_alike_and_copies_of_a_text_together():
    examples = support_set([*reviews(12), reviews(1)[0] | {"aspect": "lamp"}])
    folds = cross_validation.folds_of(dict(enumerate(examples)), [suspects.wording(e) for e in examples])
    assert [sorted(examples[row].label for row in fold[:2]) for fold in folds] == [["negative", "positive"]] * 6
    assert (folds[0][0], folds[0][-1]) == (0, 12)


def test_few_examples_cannot_tell_and_many_can(classifier):
    few, many = report(classifier, reviews(4)), report(classifier, reviews(120))
    assert (few.conclusive, few.verdict.startswith("Too few"), many.conclusive) == (False, True, True)
    assert few.accuracy_interval[0] < many.accuracy_interval[0] < many.accuracy
    assert many.mislabelled == []
    with pytest.raises(TaskConflictError, match="Nothing to report"):
        report(classifier, reviews(2))


def test_emoji_and_aspects_make_no_contradiction(classifier):
    rows = [("arrived 😡", None, "negative"), ("arrived 😍", None, "positive"), ("so so", "price", "positive")]
    rows += [("so so", "size", "negative"), ("So so!", "size", "positive")]
    found = report(classifier, reviews(4) + [dict(zip(("text", "aspect", "label"), row, strict=True)) for row in rows])
    assert [len(each.ids) for each in found.contradictions] == [2]


def test_an_evaluation_scores_what_predict_answers_and_owns_up_to_taught_texts(classifier):
    state, rows = classifier.adapt(reviews(6)), [*reviews(40), {"text": "oslo", "label": "town"}]
    predictions = classifier.predict(state, [row["text"] for row in rows])
    examples = support_set(row | {"label": row["label"].upper()} for row in rows)
    found = run(evaluate(classifier, state, examples, {example.digest for example in examples[:6]}))
    assert found.accuracy == sum(p.label == row["label"] for p, row in zip(predictions, rows, strict=True)) / 41
    assert (found.overlap, found.labels["TOWN"].accuracy) == (6, 0)
    assert all(words in found.verdict for words in ("taught 6", "'TOWN'"))
    with pytest.raises(TaskConflictError, match=r"examples\[0\]"):
        run(evaluate(classifier, state, support_set([{"unlabelled": "oslo"}])))
