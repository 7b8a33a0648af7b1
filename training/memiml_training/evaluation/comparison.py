"""Scores a bundle on the tasks that `fit` holds out of one's own file."""

from pathlib import Path
from statistics import fmean
from typing import Any

from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.runtime.learner import Learner
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Labelled, MultiLabelled
from memiml_training.classification.measures import calibration_error
from memiml_training.datasets import own_tasks
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Figures
from memiml_training.evaluation.replies.meta_test import MetaTest, perplexity_of, turns_of

_MOST_QUERIES = 500


def score_held_out(learner: Learner[Any], path: Path) -> Figures:
    """A classifier learns each task from half of its examples, and labels the other half."""
    if isinstance(learner, DialogueLearner):
        turns = turns_of(own_tasks.own_speakers(path)[1], _MOST_QUERIES)
        losses, _ = MetaTest(learner, turns).run(write=False)
        return {"replies": len(turns), "perplexity": perplexity_of(turns, losses)}
    accuracies, right, confidences = [], [], []
    for task in track(own_tasks.split_tasks(path, learner.kinds).held_out, "tasks"):
        support, rest = own_tasks.halves(task)
        queries = [e for e in rest[:: 1 + len(rest) // _MOST_QUERIES] if isinstance(e, Labelled | MultiLabelled)]
        if queries and (state := learner.adapt(support)).memory:
            answers = learner.predict(state, [example.text for example in queries])
            given = [{answer.label} if answer.label else set(answer.labels) for answer in answers]
            right += [got == set(example.label_set) for got, example in zip(given, queries, strict=True)]
            confidences += [answer.confidence for answer in answers]
            accuracies.append(fmean(right[-len(queries) :]))
    if not accuracies:
        raise InvalidInputError(f"The tasks held out of {path} are too small to score. Add examples, or tasks.")
    figures = {"tasks": len(accuracies), "texts": len(right), "accuracy": 100 * fmean(accuracies)}
    return figures | {"ECE": calibration_error(confidences, right)}
