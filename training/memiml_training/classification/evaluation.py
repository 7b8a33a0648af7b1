"""The meta-test for classifiers, through `adapt` and `predict` as a caller would run them."""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.predictions import LabelPrediction
from memiml_training.classification.benchmarks import SINGLE_LABEL, banking
from memiml_training.classification.measures import auroc, calibration_error, recalls
from memiml_training.datasets import short_texts
from memiml_training.datasets.labelled import BenchmarkTask, Row, Split
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Figures

BENCHMARKS = (*SINGLE_LABEL, "arsc-swapped", "out-of-scope", "goemotions")


def evaluate_classifier(learner: ClassificationLearner, benchmark: str, data: Path, split: Split) -> Figures:
    if benchmark in SINGLE_LABEL:
        return score_tasks(learner, SINGLE_LABEL[benchmark](data, split))
    special = {"arsc-swapped": _swapped, "out-of-scope": _out_of_scope, "goemotions": _multilabel}
    if benchmark not in special:
        raise InvalidInputError(f"Unknown benchmark {benchmark!r}. Choose from {', '.join(BENCHMARKS)}.")
    return special[benchmark](learner, data, split)


def answers(learner: ClassificationLearner, support: Sequence[Row], texts: Sequence[str]) -> list[LabelPrediction]:
    # Some public supports hold a text twice, with two labels, so each row gets an id.
    examples = [{"id": str(row), "text": text, "label": label} for row, (text, label) in enumerate(support)]
    return learner.predict(learner.adapt(examples), texts)


def score_tasks(learner: ClassificationLearner, tasks: Sequence[BenchmarkTask]) -> Figures:
    """Accuracies are means over tasks, in percent. Calibration is over all of their answers together."""
    accuracies, by_label, right = [], [], []
    predictions: list[LabelPrediction] = []
    for task in track(tasks, "tasks"):
        task_predictions = answers(learner, task.support, [text for text, _ in task.queries])
        truths = [label for _, label in task.queries]
        right += [prediction.label == truth for prediction, truth in zip(task_predictions, truths, strict=True)]
        accuracies.append(fmean(right[-len(task_predictions) :]))
        by_label.append(recalls(truths, [prediction.label for prediction in task_predictions]))
        predictions += task_predictions
    figures = {
        "accuracy": 100 * fmean(accuracies),
        "balanced": 100 * fmean(fmean(recall.values()) for recall in by_label),
        "ECE": calibration_error([prediction.confidence for prediction in predictions], right),
        "abstains": 100 * fmean(prediction.abstain for prediction in predictions),
    }
    if all(recall.keys() == {"negative", "positive"} for recall in by_label):
        figures |= {f"{label} recall": 100 * fmean(recall[label] for recall in by_label) for label in by_label[0]}
    return figures


def _swapped(learner: ClassificationLearner, data: Path, split: Split) -> Figures:
    """A model that ignored its support would score 100 less its usual accuracy here."""
    other = {"positive": "negative", "negative": "positive"}
    tasks = [
        BenchmarkTask(
            task.name,
            *([(text, other[label]) for text, label in rows] for rows in (task.support, task.queries)),
        )
        for task in SINGLE_LABEL["arsc"](data, split)
    ]
    return score_tasks(learner, tasks)


def _out_of_scope(learner: ClassificationLearner, data: Path, split: Split) -> Figures:
    """CLINC150's out-of-scope requests against a 10-shot BANKING77 task's queries."""
    (task,) = banking(10, data, split)
    parts = ["test"] if split == "test" else ["train", "valid"]
    out_of_scope = [text for part in parts for text, _ in short_texts.intent_rows(data / "intents/CLINC150/oos" / part)]
    inside, outside = (
        answers(learner, task.support, texts) for texts in ([text for text, _ in task.queries], out_of_scope)
    )
    return {
        "AUROC": auroc([p.familiarity for p in inside], [p.familiarity for p in outside]),
        "AUROC by confidence": auroc([p.confidence for p in inside], [p.confidence for p in outside]),
        "abstains": 100 * fmean(p.abstain for p in inside),
        "out-of-scope abstains": 100 * fmean(p.abstain for p in outside),
    }


def _multilabel(learner: ClassificationLearner, data: Path, split: Split) -> Figures:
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
    state = learner.adapt({"text": text, "labels": sorted(labels)} for text, labels in support.items())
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
