"""The classifier as a scikit-learn estimator."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from memiml_core import load_bundle
from memiml_core.classification.task_language import shipped_model_for
from memiml_core.runtime.learner import Learner
from memiml_core.runtime.state import TaskState
from memiml_core.runtime.state_files import dump_state, parse_state
from memiml_core.tables.columns import as_text
from memiml_core.tables.frames import declarations_of, pile_of, queries_of
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.labels import MAX_LABEL_LENGTH, clean_label, fold_label
from memiml_core.types.predictions import LabelPrediction
from memiml_core.types.support_sets import support_set

_load = lru_cache(maxsize=2)(load_bundle)
"""Cross-validation makes a new estimator for each fold. They share one model."""


class FewShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Labels texts from a few examples. `model`, `device` and `precision` are those of `load_bundle`.

    With no `model`, the texts' language decides between the shipped ones. `descriptions` says what each class means,
    and may name classes that `y` lacks.

    `X` is a list, an array, a Series or a DataFrame of texts. `y` has a label for each, or for a multi-label task a
    row of 0s and 1s. A missing text teaches nothing, and its probabilities are the labels' shares in `y`.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        device: str = "auto",
        precision: Literal["auto", "fp32"] = "auto",
        descriptions: Mapping[Any, str] | None = None,
    ) -> None:
        self.model, self.device, self.precision, self.descriptions = model, device, precision, descriptions

    def fit(self, X: Any, y: Any = None, unlabelled: Any = ()) -> Self:
        """`unlabelled` is a pile of texts from the same source. Without `y`, `X` is one too."""
        texts, pile, described = _texts(X), _texts(unlabelled), dict(self.descriptions or {})
        if y is None:
            if not described:
                raise ValueError("FewShotClassifier requires y to be passed, or `descriptions` of the classes.")
            texts, pile, y = [], texts + pile, []
        check_consistent_length(texts, y)
        self.multilabel_ = np.ndim(y) == 2 and type_of_target(y) == "multilabel-indicator"
        if self.multilabel_:
            marks = np.asarray(y.toarray() if hasattr(y, "toarray") else y).astype(bool)
            self.classes_ = np.arange(marks.shape[1])
        else:
            if not all(map(as_text, y := column_or_1d(y))):
                raise ValueError("y has missing labels. Drop those rows.")
            self.classes_ = _with_described(np.unique(y), described)
            marks = y[:, None] == self.classes_
        classes = list(getattr(y, "columns", self.classes_))
        if unknown := [label for label in described if label not in classes]:
            raise ValueError(f"descriptions: y has no column {unknown[0]!r}.")
        self._names = _distinct_names(classes)
        self._shares = marks.mean(0) if len(marks) else np.full(len(classes), 1 / len(classes))
        self._examples = pile_of(pile) + declarations_of(
            {name: described[label] for name, label in zip(self._names, classes, strict=True) if label in described}
        )
        # Ids let one text have two labels, as real data sets' texts do.
        for row, text in enumerate(texts):
            labels = [self._names[column] for column in np.flatnonzero(marks[row])]
            if text:
                label: dict[str, Any] = {"labels": labels} if self.multilabel_ else {"label": labels[0]}
                self._examples.append({"id": str(row), "text": text} | label)
        self._source = self.model or shipped_model_for(support_set(self._examples)), self.device, self.precision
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


def _with_described(classes: Any, described: Mapping[Any, str]) -> Any:
    """The classes of `y`, and any others that are described. numpy would turn a mix of numbers and text into text."""
    if not (others := [label for label in described if label not in classes.tolist()]):
        return classes
    if len({isinstance(label, str) for label in (*classes.tolist(), *others)}) > 1:
        raise ValueError(f"descriptions: {others[0]!r} is not of the same type as the classes of y.")
    return np.unique([*classes.tolist(), *others])


def _distinct_names(classes: Any) -> list[str]:
    """scikit-learn keeps "Spam" and "spam" apart, where a task would take them for one label."""
    names: dict[str, str] = {}
    for label in classes:
        name = stem = clean_label(as_text(label)[: MAX_LABEL_LENGTH - 10])
        while fold_label(name) in names:
            name = f"{stem} ({len(names)})" if name == stem else f"{name}'"
        names[fold_label(name)] = name
    return list(names.values())
