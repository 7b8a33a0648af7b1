"""Stage two: LoRA teaches the backbone to reply from quoted exchanges."""

import math

from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_training.dialogue.episodes import Curriculum, Episode, Memories
from memiml_training.engine.recipe import Schedule
from memiml_training.engine.stages import Figures, Run, trainable

_FEW_TOKENS = 60
"""An episode with fewer tokens to predict counts for less than a whole one."""


def fit_language_model(run: Run, memories: Memories, curriculum: Curriculum, schedule: Schedule) -> None:
    plan = curriculum.plan(schedule.steps * schedule.batch)
    run.stage(
        "language-model",
        schedule,
        trainable(model=memories.learner.model),
        lambda number, _: episode_loss(run, memories, plan[number]),
        lambda: perplexities(run, memories, curriculum),
    )


def episode_loss(run: Run, memories: Memories, episode: Episode) -> Tensor:
    losses = _token_losses(run, memories, episode)
    return losses.sum() / max(_FEW_TOKENS, len(losses))


def perplexities(run: Run, memories: Memories, curriculum: Curriculum) -> Figures:
    figures = {}
    for name, episodes in curriculum.validation.items():
        losses = [loss for episode in episodes for loss in _token_losses(run, memories, episode).tolist()]
        figures[f"{name} perplexity"] = math.exp(sum(losses) / max(1, len(losses)))
    return figures


def _token_losses(run: Run, memories: Memories, episode: Episode) -> Tensor:
    """Replies with a number, link or name from nowhere are left out: they would teach inventing, or reciting."""
    inputs, transcript, _, is_grounded = memories.lay_out(episode)
    with run.autocast():
        (output,) = memories.learner.model([inputs])
    losses = cross_entropy(output.logits, output.logits.new_tensor(transcript.targets).long(), reduction="none")
    return losses[[row for row, reply in enumerate(transcript.replies) if is_grounded[reply]]]
