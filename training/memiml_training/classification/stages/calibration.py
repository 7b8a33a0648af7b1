"""The last stage: fits each task's confidence to its accuracy, on validation episodes."""

import random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from memiml_core.classification.guidance.calibration import raised
from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.types.errors import InvalidInputError
from memiml_training.classification.corpus import Corpus
from memiml_training.classification.episode_loss import KeyTable, answer_episode
from memiml_training.engine.progress import track
from memiml_training.engine.recipe import CalibrationSchedule
from memiml_training.engine.stages import Figures, Run

_QUERIES = 48
_EPISODES_AT_ONCE = 32


class _Answers(NamedTuple):
    figures: Tensor
    probabilities: Tensor
    right: Tensor


def calibrate(
    run: Run, network: LabellerNetwork, keys: KeyTable, corpus: Corpus, schedule: CalibrationSchedule
) -> None:
    assert network.guided
    calibration = network.guided.calibration
    calibration.weight.data.zero_()
    calibration.bias.data.zero_()
    episodes = _answers(network, keys, corpus, schedule.episodes)
    calibration.centre.data.copy_(torch.stack([each.figures for each in episodes]).mean(0))

    def confidences(answers: _Answers) -> Tensor:
        return raised(answers.probabilities, calibration(answers.figures)).amax(1).clamp(max=1 - 1e-4)

    def loss(_: int, rng: random.Random) -> Tensor:
        batch = rng.choices(episodes, k=_EPISODES_AT_ONCE)
        errors = torch.stack([binary_cross_entropy(confidences(each), each.right) for each in batch])
        return errors.mean() + schedule.penalty * calibration.weight.square().sum()

    def validate() -> Figures:
        gaps = torch.stack([(confidences(each) - each.right).mean() for each in episodes])
        return {"confidence less accuracy": gaps.mean().item(), "mean gap in an episode": gaps.abs().mean().item()}

    run.stage("calibration", schedule, {"weight": calibration.weight, "bias": calibration.bias}, loss, validate)


@torch.no_grad()
def _answers(network: LabellerNetwork, keys: KeyTable, corpus: Corpus, count: int) -> list[_Answers]:
    task_sets = [tasks for tasks in corpus.valid if not tasks.source.multilabel]
    if not task_sets:
        raise InvalidInputError("`calibration` needs a single-label source that has a validation split.")
    rng, found = random.Random(1), []
    for tasks in track(task_sets * count, "answering"):
        state, _, probabilities, targets = answer_episode(network, keys, corpus.episode_of(tasks, rng, _QUERIES))
        right = targets.gather(1, probabilities.argmax(1, keepdim=True))[:, 0]
        found.append(_Answers(state.weights["figures"], probabilities, right))
    return found
