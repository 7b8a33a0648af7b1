"""The last stage: fits a reply's confidence to whether replies like it could be sent."""

import random
from collections import defaultdict
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from memiml_core.types import steps
from memiml_core.types.config import Frozen
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.dialogues.written import VOICES, read_written
from memiml_training.datasets.labelled import read_lines
from memiml_training.dialogue.episodes import Memories
from memiml_training.engine import ranks
from memiml_training.engine.progress import track
from memiml_training.engine.recipe import ConfidenceSchedule
from memiml_training.engine.stages import Figures, Run, trainable

_ONE_IN = 5
_DECAY = 2e-3


class Judged(Frozen):
    """Replies to the last message of one of a written voice's new conversations."""

    voice: str
    conversation: int
    replies: dict[str, bool]
    """For each, whether it could be sent."""


def fit_confidence(run: Run, memories: Memories, schedule: ConfidenceSchedule) -> None:
    path, confidence = VOICES / schedule.path, memories.learner.network.theta.confidence
    speakers = {speaker.name: speaker for speaker in read_written(path.parent)}
    by_voice = defaultdict(list)
    for line in read_lines(path):
        judged = Judged.model_validate_json(line)
        by_voice[judged.voice].append(judged)
    voices = list(by_voice.items())

    def table(number: int) -> Tensor:
        voice, cases = voices[number]
        return run.cached(cases, lambda: _table(run, memories, speakers[voice], cases))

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

    run.depends_on(by_voice)
    run.stage("confidence", schedule, trainable(confidence=confidence), loss, validate)


@torch.no_grad()
def _table(run: Run, memories: Memories, speaker: Speaker, cases: list[Judged]) -> Tensor:
    """A row for each reply: whether it could be sent, then its signs."""
    learner, state, rows = memories.learner, memories.adapted(speaker, run.autocast), []
    for case in cases:
        context = speaker.new[case.conversation].messages[:-1]
        prepared = steps.run(learner.prepare(state, context))
        replies = steps.run(learner.score(prepared.model, list(case.replies)), run.autocast)
        signs, _ = steps.run(learner.signs(state, prepared, context, replies))
        rows += [[float(is_sendable), *row] for is_sendable, row in zip(case.replies.values(), signs, strict=True)]
    return torch.tensor(rows)
