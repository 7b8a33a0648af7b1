"""The last stage: fits a reply's confidence to whether replies like it could be sent."""

import random
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from memiml_core.dialogue.learner import Written
from memiml_core.dialogue.model.confidence import SIGNS
from memiml_core.types import steps
from memiml_training.datasets.dialogues.judged import Judged, read_judged
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.dialogues.written import VOICES
from memiml_training.dialogue.episodes import Memories
from memiml_training.engine import ranks
from memiml_training.engine.progress import track
from memiml_training.engine.recipe import ConfidenceSchedule
from memiml_training.engine.stages import Figures, Run, trainable

_ONE_IN = 5
_DECAY = 2e-3


def fit_confidence(run: Run, memories: Memories, schedule: ConfidenceSchedule) -> None:
    voices = read_judged(VOICES / schedule.path)
    if schedule.voices:
        voices = random.Random(run.seed).sample(voices, min(schedule.voices, len(voices)))
    confidence = memories.learner.network.theta.confidence

    def table(number: int) -> Tensor:
        speaker, cases = voices[number]
        return run.cached((SIGNS, cases), lambda: _table(run, memories, speaker, cases))

    for number in track(ranks.own_share(range(len(voices))), "scoring"):  # Each process fills its share of the cache.
        table(number)
    tables = list(map(table, range(len(voices))))
    valid = torch.cat(tables[::_ONE_IN])
    train = torch.cat([table for number, table in enumerate(tables) if number % _ONE_IN])

    def loss(_: int, __: random.Random) -> Tensor:
        error = binary_cross_entropy_with_logits(confidence(train[:, 1:]), train[:, 0])
        return error + _DECAY * confidence.weight.square().sum()

    def validate() -> Figures:
        sendable = valid[confidence(valid[:, 1:]).argsort(descending=True), 0].tolist()
        return {
            "% sendable": 100 * fmean(sendable),
            "% sendable in the surer half": 100 * fmean(sendable[: (len(sendable) + 1) // 2]),
        }

    run.depends_on([cases for _, cases in voices])
    run.stage("confidence", schedule, trainable(confidence=confidence), loss, validate)


@torch.no_grad()
def _table(run: Run, memories: Memories, speaker: Speaker, cases: list[Judged]) -> Tensor:
    """A row for each reply: whether it could be sent, then its signs."""
    learner, state, rows = memories.learner, memories.adapted(speaker, run.autocast), []
    for case in cases:
        context = speaker.new[case.conversation].messages[:-1]
        prepared = steps.run(learner.prepare(state, context))
        replies = steps.run(learner.score(prepared.model, list(case.replies)), run.autocast)
        signs, _ = steps.run(learner.signs(state, prepared, context, Written(replies, is_pool=True)))
        rows += [[float(grade > 0), *row] for grade, row in zip(case.replies.values(), signs, strict=True)]
    return torch.tensor(rows)
