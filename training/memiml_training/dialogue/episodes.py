"""Dialogue episodes: some of a speaker's new conversations, to be predicted from their past."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import cycle, zip_longest
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.backbones.packing import Branch
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.prompt.layout import Quote, Transcript
from memiml_core.dialogue.prompt.quoting import within_budget
from memiml_core.dialogue.remembering import remembered
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.runtime.learner import Features
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Dialogue, Fact, Message
from memiml_core.types.steps import run
from memiml_training.datasets.dialogues.sources import read_speakers
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.engine.recipe import SpeakerSource

_LONGEST_MESSAGE = 120
"""In words. A conversation is cut at a longer one."""


class Excerpt(NamedTuple):
    messages: Sequence[Message]
    """The voice's are predicted, unless it speaks first."""
    topics: frozenset[str] = frozenset()

    @property
    def context(self) -> Sequence[Message]:
        """What the voice's last turn answers."""
        return self.messages[: self.turns[-1]]

    @property
    def turns(self) -> list[int]:
        return [turn for turn, message in enumerate(self.messages) if turn and message.role == "assistant"]


class Episode(NamedTuple):
    speaker: Speaker
    excerpts: list[Excerpt]


class LaidOut(NamedTuple):
    """An episode as one sequence, in which each excerpt sees the quotes but not the other excerpts."""

    inputs: Pass
    transcript: Transcript
    keys: Tensor
    """Of the message that each reply answers, [replies, key size]"""
    is_grounded: list[bool]
    """For each reply: whether the service would be allowed to say it."""


def episodes_of(speaker: Speaker, words: int) -> list[Episode]:
    """All of a speaker's new conversations, in episodes of about so many words."""
    episodes: list[Episode] = []
    room = 0
    for dialogue in speaker.new:
        for messages in _parts(dialogue.messages, max(words, _LONGEST_MESSAGE)):
            excerpt = Excerpt(messages, speaker.topics.get(dialogue.digest, frozenset()))
            if excerpt.turns:
                if (size := _words(messages)) > 2 * room:
                    episodes.append(Episode(speaker, []))
                    room = words
                episodes[-1].excerpts.append(excerpt)
                room -= size
    return episodes


def episode_of(speaker: Speaker, conversations: Iterable[int]) -> Episode:
    """Some of a speaker's new conversations, by their numbers."""
    dialogues = [speaker.new[number] for number in conversations]
    return Episode(speaker, [Excerpt(d.messages, speaker.topics.get(d.digest, frozenset())) for d in dialogues])


class Curriculum:
    """Which episode comes when. Sources take turns by weight, and each repeats none before it has used them all."""

    def __init__(self, sources: Sequence[SpeakerSource], data: Path, seed: int) -> None:
        self.validation: dict[str, list[Episode]] = {}
        self.training: list[tuple[float, list[Episode]]] = []
        self._rng = random.Random(seed)
        for source in sources:
            by_speaker = [episodes_of(speaker, source.episode_words) for speaker in read_speakers(source, data)]
            if source.weight:
                episodes = [episode for episodes in by_speaker for episode in episodes]
                self.training.append((source.weight, self._rng.sample(episodes, len(episodes))))
            else:  # A few of each speaker's, from all through their conversations.
                spaced = [episode for episodes in by_speaker for episode in episodes[:: 1 + len(episodes) // 6]]
                self.validation.setdefault(source.format, []).extend(spaced)

    def plan(self, count: int) -> list[Episode]:
        queues = [cycle(episodes) for _, episodes in self.training]
        return [next(queue) for queue in self._rng.choices(queues, [weight for weight, _ in self.training], k=count)]


class Memories:
    """Teaches speakers' pasts to a learner, each once, and lays out their episodes with the code that serves."""

    def __init__(self, learner: VoiceLearner) -> None:
        self.learner = learner
        self._features: dict[str, Features] = {}
        self._states: dict[Speaker, TaskState] = {}

    def features(self, examples: Sequence[Dialogue | Fact]) -> list[Features]:
        missing = {example.digest: example for example in examples if example.digest not in self._features}
        self._features.update(zip(missing, run(self.learner.encode_all(list(missing.values()))), strict=True))
        return [self._features[example.digest] for example in examples]

    def state(self, speaker: Speaker) -> TaskState:
        if speaker not in self._states and speaker.past:
            self._states[speaker] = run(self.learner.write_memory(speaker.past, self.features(speaker.past)))
        return self._states.get(speaker) or TaskState("dialogue")

    def adapted(self, speaker: Speaker, around_calls: Callable[[], AbstractContextManager[object]]) -> TaskState:
        """The whole state, with θ′ and the token memory."""
        return run(self.learner.learn("dialogue", speaker.past, self.features(speaker.past)), around_calls)

    def preamble(self, episode: Episode) -> tuple[list[int], Tensor]:
        """The quotes that an episode's replies share, laid out, and the key of the message that each one answers."""
        learner, state, config = self.learner, self.state(episode.speaker), self.learner.network.config
        retrieved = [run(learner.retrieve(state, e.messages[:turn])) for e in episode.excerpts for turn in e.turns]
        by_rank = [quote for rank in zip_longest(*(r.quotes for r in retrieved)) for quote in rank if quote]
        needed = self._needed(episode, by_rank)
        count = max(config.most_quotes + (len(retrieved) > 1), len(needed))
        tokens = max(config.quote_tokens, sum(len(learner.builder.quoted(quote)) for quote in needed))
        quotes = within_budget(learner.builder, [*needed, *by_rank], count, tokens)
        return learner.builder.preamble(quotes), torch.stack([r.key for r in retrieved])

    def lay_out(self, episode: Episode) -> LaidOut:
        learner, state = self.learner, self.state(episode.speaker)
        replies = [(e.messages[:turn], e.messages[turn]) for e in episode.excerpts for turn in e.turns]
        preamble, keys = self.preamble(episode)
        whole = Transcript.starting_with(preamble)
        branches, done = [], 0
        for excerpt in episode.excerpts:
            part = learner.builder.continuation(excerpt.messages[:1], excerpt.messages[1 : excerpt.turns[-1] + 1])
            whole.outputs.extend(len(whole.ids) + output for output in part.outputs)
            whole.replies.extend(done + excerpt.turns.index(reply + 1) for reply in part.replies)
            whole.targets.extend(part.targets)
            whole.ids.extend(part.ids)
            branches.append(Branch(len(part.ids)))
            done += len(excerpt.turns)
        is_grounded = [learner.guard(state, context).allows(reply.content, True) for context, reply in replies]
        inputs = Pass(whole.ids, whole.outputs, branches=tuple(branches))
        return LaidOut(inputs, whole, keys, is_grounded)

    def _needed(self, episode: Episode, quotes: Sequence[Quote]) -> list[Quote]:
        """What the replies draw on, where the data says. Training without it would teach the model to invent."""
        speaker, topics = episode.speaker, frozenset().union(*(excerpt.topics for excerpt in episode.excerpts))
        examples = [example for example in speaker.past if topics & speaker.topics.get(example.digest, frozenset())]
        pairs = zip(examples, self.features(examples), strict=True)
        exchanges = {exchange for example, features in pairs for exchange, _ in remembered(example, features)}
        return [quote for quote in dict.fromkeys(quotes) if quote.exchange in exchanges]


def _parts(messages: Sequence[Message], words: int) -> Iterator[list[Message]]:
    part: list[Message] = []
    for message in messages:
        is_long = _words([message]) > _LONGEST_MESSAGE
        if is_long or (_words(part) >= words and message.role == "user"):
            yield part
            part = []
        part += [] if is_long else [message]
    yield part


def _words(messages: Sequence[Message]) -> int:
    return sum(len(message.content.split()) + 2 for message in messages)
