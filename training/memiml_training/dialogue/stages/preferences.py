"""Trains the language model on graded replies of its own, and the critic to foretell the grades.

Learning from written replies alone never shows the model its own mistakes, such as copying the wrong quote.
"""

import math
import random
from collections.abc import Sequence
from itertools import chain, cycle, islice
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from memiml_core.backbones.packing import Branch
from memiml_core.dialogue.model.critic import summary_of
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.model.network import VoiceNetwork
from memiml_training.datasets.dialogues.judged import Judged, read_judged
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.dialogues.written import VOICES
from memiml_training.dialogue.episodes import Curriculum, Episode, Memories, episode_of
from memiml_training.dialogue.stages.language_model import episode_loss, perplexities
from memiml_training.engine.recipe import PreferenceSchedule
from memiml_training.engine.stages import Figures, Run, trainable

_REWARDS = (0.0, 0.65, 1.0)
"""By grade. A reply that could merely be sent earns less, or the model would learn to put everything off."""
_SMOOTHING = 0.2
"""Scales log-probabilities before replies compete, so that an unlikely good one still has a share."""
_RISK_WEIGHT, _CRITIC_WEIGHT = 14.0, 6.0
"""In tokens of a written reply, for each conversation."""
_USUAL_TOKENS = 80
_VALIDATION_VOICES = 24


class Scored(NamedTuple):
    """One conversation's replies, as the model sees them now."""

    written: Tensor
    """The loss at each token of the written reply. Empty if the service would not be allowed to say it."""
    log_probabilities: Tensor
    """Of each graded reply."""
    merits: Tensor
    """The critic's logit for each."""
    grades: Tensor


def fit_preferences(
    run: Run, stage: str, memories: Memories, curriculum: Curriculum, schedule: PreferenceSchedule
) -> None:
    network, voices = memories.learner.network, read_judged(VOICES / schedule.path)
    run.depends_on([cases for _, cases in voices])
    total = schedule.steps * schedule.batch
    held_out = min(_VALIDATION_VOICES, len(voices) // 5, 1 + total // 14)  # A short run is mostly training.
    valid, train, rng = voices[:held_out], voices[held_out:], random.Random(run.seed)
    graded = list(islice(cycle(train), round(total * schedule.graded_share)))
    plan: list[Episode | tuple[Speaker, list[Judged]]] = rng.sample(
        [*graded, *curriculum.plan(total - len(graded))], total
    )

    def loss(number: int, _: random.Random) -> Tensor:
        episode = plan[number]
        if isinstance(episode, Episode):
            return episode_loss(run, memories, episode)
        return torch.stack([_loss(scored) for scored in score(run, network, memories, *episode)]).sum() / _USUAL_TOKENS

    def validate() -> Figures:
        cases = [scored for voice in valid for scored in score(run, network, memories, *voice)]
        return perplexities(run, memories, curriculum) | {
            "written perplexity": math.exp(torch.cat([case.written for case in cases]).mean()),
            "% sendable, likeliest": 100 * fmean(bool(c.grades[c.log_probabilities.argmax()]) for c in cases),
            "% sendable, the critic's choice": 100 * fmean(bool(c.grades[c.merits.argmax()]) for c in cases),
        }

    weights = trainable(model=network.theta.model, critic=network.theta.critic)
    run.stage(stage, schedule, weights, loss, validate, lambda name: 0.4 if "critic" in name else 1.0)


def score(
    run: Run, network: VoiceNetwork, memories: Memories, speaker: Speaker, cases: Sequence[Judged]
) -> list[Scored]:
    """One pass for all of a voice's cases: conversations branch from the quotes, and replies from conversations."""
    learner, episode = memories.learner, episode_of(speaker, [case.conversation for case in cases])
    ids, tokenizer = memories.preamble(episode)[0], learner.model.tokenizer
    branches, outputs, targets = list[Branch](), list[int](), list[list[int]]()
    written = [excerpt.messages[excerpt.turns[-1]].content for excerpt in episode.excerpts]
    for excerpt, reply, case in zip(episode.excerpts, written, cases, strict=True):
        ids += (conversation := learner.builder.conversation(excerpt.context))
        parent, last = len(branches), len(ids) - 1
        branches.append(Branch(len(conversation)))
        for tokens in map(tokenizer.tokens, [reply, *case.replies]):
            outputs += [last, *range(len(ids), len(ids) + len(tokens))]
            targets.append([*tokens, tokenizer.end_of_turn])
            branches.append(Branch(len(tokens), parent))
            ids += tokens
    with run.autocast():
        ((hidden, logits),) = learner.model([Pass(ids, outputs, branches=tuple(branches))])
    losses = cross_entropy(logits, torch.tensor(list(chain(*targets)), device=logits.device), reduction="none")
    sizes = list(map(len, targets))
    replies, scored = zip(losses.split(sizes), hidden.split(sizes), strict=True), []
    for excerpt, reply, case in zip(episode.excerpts, written, cases, strict=True):
        is_grounded = learner.guard(memories.state(speaker), excerpt.context).allows(reply, True)
        (of_written, _), *graded = (next(replies) for _ in range(1 + len(case.replies)))
        scored.append(
            Scored(
                of_written if is_grounded else of_written[:0],
                torch.stack([-token_losses.sum() for token_losses, _ in graded]),
                network.theta.critic(torch.stack([summary_of(states) for _, states in graded])),
                torch.tensor(list(case.replies.values()), device=logits.device),
            )
        )
    return scored


def _loss(case: Scored) -> Tensor:
    """The written reply's likelihood, minimum risk training (Shen et al. 2016), and the critic's error."""
    rewards = case.merits.new_tensor(_REWARDS)[case.grades]
    expected_reward = (_SMOOTHING * case.log_probabilities).softmax(0) @ rewards
    critic_error = binary_cross_entropy_with_logits(case.merits, rewards)
    return case.written.sum() + _RISK_WEIGHT * (1 - expected_reward) + _CRITIC_WEIGHT * critic_error
