"""The frozen backbone's view of speakers, computed once. All that the memory stage trains lies above it."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.model.network import Columns, entropies_of, histories_of
from memiml_core.dialogue.model.token_memory import Positions
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.types import steps
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.dialogue.episodes import Episode, Memories
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Run


class ObservedTask(NamedTuple):
    """A speaker's support, a dialogue at a time, and the positions to predict from it."""

    name: str
    support: list[Columns]
    exchange_keys: list[Tensor]
    queries: Columns

    def thinned(self, rng: random.Random, positions: int) -> "ObservedTask":
        """With a random part of the support, so that the gate meets every size, and at most so many positions."""
        count = len(self.support)
        kept = sorted(rng.sample(range(count), max(1, round(count * min(1, rng.uniform(0.5, 1.5))))))
        total = len(self.queries["targets"])
        rows = rng.sample(range(total), min(total, positions))
        queries = {name: column[rows] for name, column in self.queries.items()}
        return ObservedTask(self.name, [self.support[n] for n in kept], [self.exchange_keys[n] for n in kept], queries)


class Activations:
    def __init__(self, run: Run, memories: Memories) -> None:
        self._run, self._memories = run, memories
        self._output_rows = _output_rows(memories.learner).float()
        self._dialogues: dict[str, Columns] = {}

    def of(self, episodes: Sequence[Episode]) -> list[ObservedTask]:
        """A task for each of their speakers who has a past dialogue."""
        by_speaker: dict[Speaker, list[Episode]] = {}
        for episode in episodes:
            by_speaker.setdefault(episode.speaker, []).append(episode)
        tasks = [self._task(speaker, found) for speaker, found in track(list(by_speaker.items()), "reading")]
        return [task for task in tasks if task]

    def _task(self, speaker: Speaker, episodes: Sequence[Episode]) -> ObservedTask | None:
        learner, features = self._memories.learner, self._memories.features(speaker.past)
        support, keys = [], []
        for row, windows in learner.read_closely(speaker.past, features):
            if (digest := speaker.past[row].digest) not in self._dialogues:
                jobs = steps.gather(map(learner.network.observe, windows), width=4, cost=10**9)
                self._dialogues[digest] = self._run.cached_columns(
                    windows,
                    lambda jobs=jobs: _halved(_joined(steps.run(jobs, self._run.autocast))),  # type: ignore[misc]
                )
            support.append(self._dialogues[digest])
            keys.append(features[row]["keys"])
        if not support:
            return None
        identity = [e.digest for e in speaker.past], [episode.excerpts for episode in episodes]
        queries = self._run.cached_columns(identity, lambda: _joined([self._observe(episode) for episode in episodes]))
        return ObservedTask(speaker.name, support, keys, queries)

    def _observe(self, episode: Episode) -> dict[str, Tensor]:
        inputs, transcript, keys, _ = self._memories.lay_out(episode)
        with self._run.autocast():
            ((hidden, _),) = self._memories.learner.network.infer([inputs])
        # The logits are made again in full precision, to agree with the few that `token_losses` makes.
        hidden = hidden.half()
        logits = hidden.float() @ self._output_rows.T
        targets = torch.tensor(transcript.targets, device=logits.device)
        log_probabilities = logits.log_softmax(1)
        return {
            "hidden": hidden,
            "targets": targets,
            "log_probabilities": log_probabilities.gather(1, targets[:, None])[:, 0],
            "normalisers": logits.logsumexp(1),
            "entropies": entropies_of(log_probabilities),
            "histories": histories_of(transcript).to(logits.device),
            "keys": keys[transcript.replies].half(),
        }


def token_losses(learner: VoiceLearner, task: ObservedTask, second_order: bool = False) -> Tensor:
    """One task of Algorithm 1: the loss at each position, after adapting to the support."""
    network, queries = learner.network, task.queries
    user = steps.run(learner.adapt_to([network.project(c) for c in task.support], task.exchange_keys, second_order))
    hidden, vocabulary = queries["hidden"].float(), user["vocabulary"]
    known = hidden @ _output_rows(learner)[vocabulary].float().T - queries["normalisers"][:, None]
    at = Positions(
        hidden, queries["histories"], queries["entropies"], queries["keys"].float() @ user["exchange_keys"].T
    )
    known, shift = network.personalise(user, at, known)
    columns = torch.searchsorted(vocabulary, queries["targets"]).clamp(max=len(vocabulary) - 1)
    adapted, others = known.gather(1, columns[:, None])[:, 0], queries["log_probabilities"] + shift[:, 0]
    return -adapted.where(vocabulary[columns] == queries["targets"], others)


def _output_rows(learner: VoiceLearner) -> Tensor:
    rows: Tensor = learner.model.backbone.get_output_embeddings().weight
    return rows


def _joined(parts: Sequence[Columns]) -> dict[str, Tensor]:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _halved(columns: dict[str, Tensor]) -> dict[str, Tensor]:
    return columns | {"hidden": columns["hidden"].half()}
