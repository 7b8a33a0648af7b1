"""pandas' and numpy's containers give what plain lists do."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from memiml_core import InvalidInputError
from memiml_core.tables.frames import examples_of, queries_of
from support.tiny_data import reviews

TEXTS = ["the lamp is great", "the lamp is awful"]


@pytest.mark.parametrize(
    "given",
    [
        pd.Series(TEXTS, index=[7, 3]),
        pd.Series(TEXTS, dtype="category"),
        np.array(TEXTS),
        np.array(TEXTS)[:, None],
        pd.DataFrame({"anything": TEXTS}),
        pd.DataFrame({"stars": [5, 1], "Review": TEXTS}),
        iter(TEXTS),
    ],
    ids=lambda given: type(given).__name__,
)
def test_queries_are_the_texts(given):
    assert queries_of(given) == TEXTS


@pytest.mark.parametrize("given", [pd.DataFrame({"a": TEXTS, "b": TEXTS}), np.array([TEXTS, TEXTS]), {"text": TEXTS}])
def test_queries_with_no_clear_column_of_texts_are_refused(given):
    with pytest.raises(InvalidInputError):
        queries_of(given)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(np.array([1, 0]), "10"), ([1.0, 0.0], "10"), (np.array([True, False]), ["true", "false"]), (["a", "b"], "ab")],
)
def test_labels_and_ids_become_text(labels, expected):
    examples = [{"text": text, "label": label} for text, label in zip(TEXTS, expected, strict=True)]
    with_ids = [example | {"id": str(n)} for n, example in enumerate(examples)]
    frame = pd.DataFrame({"id": [0, 1], "text": TEXTS, "label": labels})
    assert examples_of(frame.assign(price=2.5)) == examples_of(frame.to_dict("records")) == with_ids
    assert examples_of(frame["text"], labels) == examples_of(frame[["text"]], frame[["label"]]) == examples


def test_several_labels_as_lists_or_as_columns():
    expected = [{"text": TEXTS[0], "labels": ["a", "b"]}, {"text": TEXTS[1], "labels": []}]
    assert examples_of(pd.DataFrame({"text": TEXTS, "labels": [np.array(["a", "b"]), []]})) == expected
    assert examples_of(TEXTS, pd.DataFrame({"a": [1, 0], "b": [True, False]})) == expected


def test_a_row_with_no_text_is_left_out_and_one_with_no_label_is_refused():
    with pytest.warns(UserWarning, match="Left out 2 rows"):
        assert len(examples_of(pd.DataFrame({"text": [*TEXTS, None, " "], "label": [1, 0, 1, np.nan]}))) == 2
    with pytest.raises(InvalidInputError, match="position 1: it has no label"):
        examples_of(pd.DataFrame({"text": TEXTS, "label": [1, np.nan]}))


def test_a_frame_may_hold_aspects_declarations_and_a_pile():
    declared = [{"label": "good", "description": "Praise."}, {"label": "bad", "description": ""}]
    judged = [{"text": TEXTS[0], "aspect": "light", "label": "good"}, {"text": TEXTS[1], "label": "bad"}]
    pile = [{"unlabelled": "the lamp is here"}]
    for records in (declared, judged, pile, [*declared, *pile, *judged]):
        assert examples_of(pd.DataFrame(records)) == records


def test_facts_keep_their_times():
    frame = pd.DataFrame({"fact": TEXTS, "time": pd.to_datetime(["2024-03-01", None]), "source": "form"})
    assert examples_of(frame) == [{"fact": TEXTS[0], "time": pd.Timestamp("2024-03-01")}, {"fact": TEXTS[1]}]


def test_predictions_line_up_with_the_frame(classifier):
    state = classifier.adapt(pd.DataFrame(reviews(8)))
    expected = classifier.predict(classifier.adapt(reviews(8)), TEXTS)
    frame = pd.DataFrame({"text": [TEXTS[0], None, TEXTS[1]]}, index=[9, 4, 6])
    predictions = classifier.predict(state, frame[["text"]])
    assert predictions == [expected[0], None, expected[1]]
    joined = frame.join(predictions.to_frame())
    assert joined.loc[6, ["label", "score_positive"]].tolist() == [expected[1].label, expected[1].scores["positive"]]
    assert joined["label"].isna().tolist() == [False, True, False]


def test_pandas_and_scikit_learn_are_optional():
    script = "import sys, memiml_app.cli.main; assert not {'pandas', 'sklearn', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
