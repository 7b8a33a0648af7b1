"""The classifier as a scikit-learn estimator."""

from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from memiml_core import load_bundle
from memiml_core.runtime.learner import Learner
from memiml_core.runtime.state import TaskState
from memiml_core.runtime.state_files import dump_state, parse_state
from memiml_core.tables.columns import as_text
from memiml_core.tables.frames import queries_of
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.labels import MAX_LABEL_LENGTH, clean_label, fold_label
from memiml_core.types.predictions import LabelPrediction

_load = lru_cache(maxsize=2)(load_bundle)
"""Cross-validation makes a new estimator for each fold. They share one model."""


class FewShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Labels texts from a few examples. The parameters are those of `load_bundle`.

    `X` is a list, an array, a Series or a DataFrame of texts. `y` has a label for each, or for a multi-label task a
    row of 0s and 1s. A missing text teaches nothing, and its probabilities are the labels' shares in `y`.
    """

    def __init__(
        self, model: str | Path = "classifier", device: str = "auto", precision: Literal["auto", "fp32"] = "auto"
    ) -> None:
        self.model, self.device, self.precision = model, device, precision

    def fit(self, X: Any, y: Any) -> Self:
        texts = _texts(X)
        check_consistent_length(texts, y)
        self.multilabel_ = np.ndim(y) == 2 and type_of_target(y) == "multilabel-indicator"
        if self.multilabel_:
            marks = np.asarray(y.toarray() if hasattr(y, "toarray") else y).astype(bool)
            self.classes_ = np.arange(marks.shape[1])
        else:
            if not all(map(as_text, y := column_or_1d(y))):
                raise ValueError("y has missing labels. Drop those rows.")
            self.classes_, codes = np.unique(y, return_inverse=True)
            marks = codes[:, None] == np.arange(len(self.classes_))
        self._names = _distinct_names(getattr(y, "columns", self.classes_))
        self._shares = marks.mean(0)
        # Ids let one text have two labels, as real data sets' texts do.
        self._examples: list[dict[str, Any]] = []
        for row, text in enumerate(texts):
            labels = [self._names[column] for column in np.flatnonzero(marks[row])]
            if text:
                label: dict[str, Any] = {"labels": labels} if self.multilabel_ else {"label": labels[0]}
                self._examples.append({"id": str(row), "text": text} | label)
        self._source = self.model, self.device, self.precision
        self._state: TaskState | bytes = self._learner.adapt(self._examples)
        if self._state.memory is None:
            raise ValueError("y needs texts of at least two classes, and has one class or none.")
        return self

    def predict_proba(self, X: Any) -> Any:
        """A row for each text, and a column for each of `classes_`."""
        check_is_fitted(self)
        predictions = self._learner.predict(self._loaded_state(), _texts(X))
        rows = [self._shares if p is None else [p.scores.get(name, 0.0) for name in self._names] for p in predictions]
        probabilities = np.array(rows, dtype=float).reshape(-1, len(self._names))
        return probabilities if self.multilabel_ else probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> Any:
        probabilities = self.predict_proba(X)
        return (probabilities >= 0.5).astype(int) if self.multilabel_ else self.classes_[probabilities.argmax(1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the examples and the state, and names the model."""
        fields = dict(super().__getstate__())
        if isinstance(state := fields.get("_state"), TaskState):
            fields["_state"] = dump_state(state, self._learner.fingerprint)
        return fields

    @property
    def _learner(self) -> Learner[LabelPrediction]:
        return _load(*self._source)

    def _loaded_state(self) -> TaskState:
        if isinstance(self._state, bytes):
            learner = self._learner
            try:
                self._state = parse_state(self._state, learner.fingerprint, learner.device)
            except TaskConflictError:  # It was pickled with another version of the model, or on another device.
                self._state = learner.adapt(self._examples)
        return self._state


def _texts(X: Any) -> list[str | None]:
    return [text if isinstance(text, str) and text.strip() else as_text(text) or None for text in queries_of(X)]


def _distinct_names(classes: Any) -> list[str]:
    """scikit-learn keeps "Spam" and "spam" apart, where a task would take them for one label."""
    names: dict[str, str] = {}
    for label in classes:
        name = stem = clean_label(as_text(label)[: MAX_LABEL_LENGTH - 10])
        while fold_label(name) in names:
            name = f"{stem} ({len(names)})" if name == stem else f"{name}'"
        names[fold_label(name)] = name
    return list(names.values())
