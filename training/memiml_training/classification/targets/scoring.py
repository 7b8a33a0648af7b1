"""Gives a benchmark's tasks their names and pile, or takes them away, and scores a model on them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from statistics import fmean

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.types.predictions import LabelPrediction
from memiml_training.classification.measures import calibration_error, recalls
from memiml_training.datasets.labelled import BenchmarkTask
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Figures

Labeller = Callable[[BenchmarkTask, Sequence[str]], list[LabelPrediction]]
"""Learns a task from its support, its labels' names and its pile, and labels some texts."""


def labels_of(task: BenchmarkTask) -> list[str]:
    return sorted({label for _, label in (*task.support, *task.queries)})


def aliases(labels: Iterable[str], extras: Collection[str]) -> dict[str, str]:
    """What the model is told that each label is called."""
    return {label: label if "names" in extras else f"LABEL_{number}" for number, label in enumerate(labels)}


def given(task: BenchmarkTask, extras: Collection[str]) -> BenchmarkTask:
    called = aliases(labels_of(task), extras)
    support, queries = ([(text, called[label]) for text, label in rows] for rows in (task.support, task.queries))
    return BenchmarkTask(task.name, support, queries, task.pile if "pile" in extras else [])


def examples_of(task: BenchmarkTask) -> list[dict[str, str]]:
    # Some public supports hold a text twice, with two labels, so each row gets an id.
    examples = [{"id": str(row), "text": text, "label": label} for row, (text, label) in enumerate(task.support)]
    taught = {label for _, label in task.support}
    examples += [{"label": label, "description": ""} for label in labels_of(task) if label not in taught]
    return examples + [{"unlabelled": text} for text in task.pile]


def answers(learner: ClassificationLearner, task: BenchmarkTask, texts: Sequence[str]) -> list[LabelPrediction]:
    return learner.predict(learner.adapt(examples_of(task)), texts)


def score_tasks(label: Labeller, tasks: Sequence[BenchmarkTask], extras: Collection[str]) -> Figures:
    """Accuracies are means over tasks, in percent. Calibration is over all of their answers together."""
    accuracies, by_label, right = [], [], []
    predictions: list[LabelPrediction] = []
    for task in track(tasks, "tasks"):
        found = label(given(task, extras), [text for text, _ in task.queries])
        real_names = {alias: name for name, alias in aliases(labels_of(task), extras).items()}
        truths, guesses = [truth for _, truth in task.queries], [real_names[str(p.label)] for p in found]
        right += [guess == truth for guess, truth in zip(guesses, truths, strict=True)]
        accuracies.append(fmean(right[-len(found) :]))
        by_label.append(recalls(truths, guesses))
        predictions += found
    figures = {
        "accuracy": 100 * fmean(accuracies),
        "balanced": 100 * fmean(fmean(recall.values()) for recall in by_label),
        "ECE": calibration_error([prediction.confidence for prediction in predictions], right),
        "abstains": 100 * fmean(prediction.abstain for prediction in predictions),
    }
    if all(recall.keys() == {"negative", "positive"} for recall in by_label):
        figures |= {f"{name} recall": 100 * fmean(recall[name] for recall in by_label) for name in by_label[0]}
    return figures
