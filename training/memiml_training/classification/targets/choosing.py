"""Whether the texts that `worth_labelling` picks teach more than texts picked at random."""

import random
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.types.examples import Unlabelled
from memiml_core.types.steps import run
from memiml_core.types.support_sets import support_set
from memiml_training.classification.targets.scoring import answers, examples_of, given, score_tasks
from memiml_training.classification.targets.sets import named_sets
from memiml_training.classification.targets.unseen import DRAWS
from memiml_training.datasets.labelled import BenchmarkTask, Split
from memiml_training.engine.stages import Figures

_ROUNDS, _EACH_ROUND = 3, 10


def chosen_against_random(learner: ClassificationLearner, extras: Collection[str], data: Path, split: Split) -> Figures:
    """From one example a label and a pile: balanced accuracy after 30 chosen texts, and after 30 and 60 random ones."""
    extras, count = {*extras, "pile"}, _ROUNDS * _EACH_ROUND
    figures, by_method = {}, defaultdict(list)
    for name, named_set in named_sets(data, split).items():
        label_of, tasks = dict(named_set.pool), defaultdict(list)
        for seed in range(DRAWS):
            task = start = named_set.draw(1, seed)
            for _ in range(_ROUNDS):
                task = _taught(task, _chosen(learner, given(task, extras)), label_of)
            tasks[f"{count} chosen"].append(task)
            shuffled = random.Random(seed).sample(start.pile, len(start.pile))
            for size in (count, 2 * count):
                tasks[f"{size} random"].append(_taught(start, shuffled[:size], label_of))
        for method, draws in tasks.items():
            figures[f"{name}: {method}"] = score_tasks(partial(answers, learner), draws, extras)["balanced"]
            by_method[method].append(figures[f"{name}: {method}"])
    return {method: fmean(scores) for method, scores in by_method.items()} | figures


def _chosen(learner: ClassificationLearner, task: BenchmarkTask) -> list[str]:
    examples = support_set(examples_of(task))
    features = run(learner.encode_all(examples))
    state = run(learner.learn("classification", examples, features))
    picked = (examples[row] for row, _ in run(learner.worth_labelling(state, examples, features, _EACH_ROUND)))
    return [example.unlabelled for example in picked if isinstance(example, Unlabelled)]


def _taught(task: BenchmarkTask, texts: list[str], label_of: dict[str, str]) -> BenchmarkTask:
    support = task.support + [(text, label_of[text]) for text in texts]
    return replace(task, support=support, pile=[text for text in task.pile if text not in texts])
