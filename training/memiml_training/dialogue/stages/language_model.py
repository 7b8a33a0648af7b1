"""Stage two: LoRA teaches the backbone to reply from quoted exchanges. It is frozen afterwards."""

import math
import random

from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_training.dialogue.episodes import Curriculum, Episode, Memories
from memiml_training.engine.recipe import Schedule
from memiml_training.engine.stages import Figures, Run, trainable

_FEW_TOKENS = 60
"""An episode with fewer tokens to predict counts for less than a whole one."""


def fit_language_model(run: Run, memories: Memories, curriculum: Curriculum, schedule: Schedule) -> None:
    model, plan = memories.learner.model, curriculum.plan(schedule.steps * schedule.batch)

    def token_losses(episode: Episode) -> Tensor:
        """Replies with a number, link or name from nowhere are left out: they would teach inventing, or reciting."""
        inputs, transcript, _, is_grounded = memories.lay_out(episode)
        with run.autocast():
            (output,) = model([inputs])
        losses = cross_entropy(output.logits, output.logits.new_tensor(transcript.targets).long(), reduction="none")
        return losses[[row for row, reply in enumerate(transcript.replies) if is_grounded[reply]]]

    def loss(number: int, _: random.Random) -> Tensor:
        losses = token_losses(plan[number])
        return losses.sum() / max(_FEW_TOKENS, len(losses))

    def validate() -> Figures:
        figures = {}
        for name, episodes in curriculum.validation.items():
            losses = [loss for episode in episodes for loss in token_losses(episode).tolist()]
            figures[f"{name} perplexity"] = math.exp(sum(losses) / max(1, len(losses)))
        return figures

    run.stage("language-model", schedule, trainable(model=model), loss, validate)
