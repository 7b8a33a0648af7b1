import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from memiml_core import FewShotClassifier
from support.tiny_data import reviews

FRAME = pd.DataFrame(reviews(12))
IS_GOOD = (FRAME["label"] == "positive").to_numpy()


@pytest.fixture
def estimator(classifier_bundle):
    return FewShotClassifier(classifier_bundle, device="cpu")


def test_it_gives_the_models_own_scores(estimator, classifier):
    texts = ["the lamp is great", "the chair is awful"]
    expected = classifier.predict(classifier.adapt(reviews(12)), texts)
    probabilities = estimator.fit(FRAME[["text"]], FRAME["label"]).predict_proba(texts)
    assert probabilities == pytest.approx(
        np.array([[p.scores[c] for c in estimator.classes_] for p in expected]), abs=1e-4
    )
    assert estimator.predict(texts).tolist() == [prediction.label for prediction in expected]


@pytest.mark.parametrize("classes", [[False, True], [10, 9], [0.0, 1.5], ["Spam", "spam"]])
def test_labels_come_back_in_their_type(estimator, classes):
    y = np.array(classes)[IS_GOOD.astype(int)]
    predicted = estimator.fit(FRAME["text"], y).predict(FRAME["text"])
    assert (predicted.dtype, predicted.tolist()) == (y.dtype, y.tolist())


def test_pipelines_cross_validation_clones_and_pickles(estimator):
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame["text"].str.lower()), estimator)
    scores = cross_val_score(pipeline, FRAME, IS_GOOD, cv=2, scoring="neg_log_loss", error_score="raise")
    assert np.isfinite(scores).all()
    expected = estimator.fit(FRAME["text"], IS_GOOD).predict_proba(["the lamp"])
    pickled = pickle.dumps(estimator)
    from_another_version = pickled.replace(estimator._learner.fingerprint.encode(), b"0" * 16)
    for content in (pickled, from_another_version):
        assert pickle.loads(content).predict_proba(["the lamp"]) == pytest.approx(expected)
    with pytest.raises(NotFittedError):
        clone(estimator).predict(["the lamp"])


def test_missing_and_contradicting_rows(estimator):
    estimator.fit(["the lamp", "the lamp", None, "the chair"], [0, 1, 1, 1])
    assert estimator.predict_proba(pd.Series([np.nan])).tolist() == [[0.25, 0.75]]
    for y, message in (([1, 1], "two classes"), ([1, np.nan], "missing|NaN"), ([1], "inconsistent")):
        with pytest.raises(ValueError, match=message):
            estimator.fit(["the lamp", "the chair"], y)


def test_a_row_of_ones_and_zeros_makes_it_multi_label(estimator):
    y = np.column_stack([IS_GOOD, ~IS_GOOD, np.zeros(12)]).astype(int)
    assert estimator.fit(FRAME["text"], y).predict(FRAME["text"]).tolist() == y.tolist()


def test_descriptions_and_a_pile_reach_the_model(estimator, classifier):
    descriptions, pile = {"positive": "great", "weather": "rain and snow"}, [e["text"] for e in reviews(30, seed=2)]
    declared = [{"label": label, "description": text} for label, text in descriptions.items()]
    estimator = clone(estimator.set_params(descriptions=descriptions))
    for arguments, taught in (((FRAME["text"], FRAME["label"], [*pile, None]), reviews(12)), ((pile,), [])):
        state = classifier.adapt([*taught, *declared, *({"unlabelled": text} for text in pile)])
        scores = classifier.predict(state, ["the lamp"])[0].scores
        assert estimator.fit(*arguments).classes_.tolist() == sorted(scores)
        assert estimator.predict_proba(["the lamp"])[0] == pytest.approx([scores[x] for x in sorted(scores)], abs=1e-4)
    with pytest.raises(ValueError, match="same type"):
        estimator.fit(FRAME["text"], IS_GOOD)
