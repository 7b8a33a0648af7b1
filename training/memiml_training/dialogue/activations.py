"""The frozen backbone's view of speakers, computed once. All that the memory stage trains lies above it."""

import random
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.backbones.ragged import Ragged
from memiml_core.dialogue.model.network import Columns, entropies_of, histories_of
from memiml_core.dialogue.model.token_memory import Positions
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.runtime.learner import joined
from memiml_core.types import steps
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.dialogue.episodes import Episode, Memories
from memiml_training.engine import ranks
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
        entries = list(by_speaker.items())
        # Each process fills the cache for its share of the speakers, and then finds the others' there.
        tasks = {row: self._task(*entries[row]) for row in track(ranks.own_share(range(len(entries))), "reading")}
        found = (tasks[row] if row in tasks else self._task(*entries[row]) for row in range(len(entries)))
        return [task for task in found if task]

    def _task(self, speaker: Speaker, episodes: Sequence[Episode]) -> ObservedTask | None:
        learner, features = self._memories.learner, self._memories.features(speaker.past)
        if not (read := dict(learner.read_closely(speaker.past, features))):
            return None
        digests = {row: speaker.past[row].digest for row in read}
        self._read_support({digests[row]: w for row, w in read.items() if digests[row] not in self._dialogues})
        support, keys = [self._dialogues[digests[row]] for row in read], [features[row]["keys"] for row in read]
        identity = [e.digest for e in speaker.past], [episode.excerpts for episode in episodes]
        queries = self._run.cached_columns(identity, lambda: joined([self._observe(episode) for episode in episodes]))
        return ObservedTask(speaker.name, support, keys, queries)

    def _read_support(self, dialogues: dict[str, list[Transcript]]) -> None:
        """Short dialogues are read together, but cached apart, since speakers may share them."""

        @cache
        def observed() -> dict[int, Columns]:
            windows = [window for found in dialogues.values() for window in found]
            jobs = steps.gather(map(self._memories.learner.network.observe, windows), width=16, cost=16_000)
            return dict(zip(map(id, windows), steps.run(jobs, self._run.autocast), strict=True))

        def columns(windows: list[Transcript]) -> dict[str, Tensor]:
            whole = joined([observed()[id(window)] for window in windows])
            return whole | {"hidden": whole["hidden"].half()}

        for digest, windows in dialogues.items():
            self._dialogues[digest] = self._run.cached_columns(windows, partial(columns, windows))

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
    cosines = queries["keys"].float() @ user["exchange_keys"].T
    at = Positions(hidden, queries["histories"], queries["entropies"], cosines, Ragged([len(hidden)], hidden.device))
    known, shift = network.personalise([user], at, known)
    columns = torch.searchsorted(vocabulary, queries["targets"]).clamp(max=len(vocabulary) - 1)
    adapted, others = known.gather(1, columns[:, None])[:, 0], queries["log_probabilities"] + shift[:, 0]
    return -adapted.where(vocabulary[columns] == queries["targets"], others)


def _output_rows(learner: VoiceLearner) -> Tensor:
    rows: Tensor = learner.model.backbone.get_output_embeddings().weight
    return rows
