"""Learns a user's voice from their dialogues and facts, and replies in it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.decoding.decoder import Decoder, OnText, Reply
from memiml_core.dialogue.decoding.logit_rules import LogitRules, StyleStats, TokenClasses
from memiml_core.dialogue.model.network import GeneratorNetwork
from memiml_core.dialogue.prompt.lines import Line, cue_of, lines_of
from memiml_core.dialogue.prompt.quoting import choose_lines
from memiml_core.dialogue.prompt.transcript import hints_of
from memiml_core.method.keys import Tokens
from memiml_core.method.memory import Memory, Neighbours, Slot
from memiml_core.runtime.learner import Features, Learner, Query, evidence
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Dialogue, Example, Fact, Message
from memiml_core.types.predictions import Options, ReplyPrediction
from memiml_core.types.steps import Steps, gather

QUERIES_AT_ONCE = 8
_BATCH_COST = 1536
_LINES_AT_ONCE = 64


class Completion(NamedTuple):
    replies: list[Reply]
    prompt_tokens: int
    prediction: ReplyPrediction


class DialogueLearner(Learner[ReplyPrediction]):
    kinds = GeneratorNetwork.kinds

    def __init__(self, network: GeneratorNetwork, fingerprint: str) -> None:
        super().__init__(network.config.name, fingerprint, network.keys)
        self.network = network
        self._scribe = network.theta.model.prompt_builder
        self._classes = TokenClasses(self._scribe, network.theta.model.backbone.config.vocab_size, self.device)

    def encode(self, example: Example) -> Steps[Features]:
        assert isinstance(example, Dialogue | Fact)
        lines = lines_of(example)
        parts: list[tuple[Tensor, Tensor, Tensor]] = []
        for start in range(0, len(lines), _LINES_AT_ONCE):
            own = lines[start : start + _LINES_AT_ONCE]
            inputs = [self._passage(line) for line in own] + [self.keys.windows(line.cue)[-1] for line in own]
            states = yield from self._support_states(inputs)
            keys, cues = self.keys.pool(states).split(len(own))
            parts.append((keys, cues, self.network.theta.values(states[: len(own)])))
        columns = (torch.cat(column).half() for column in zip(*parts, strict=True))
        return dict(zip(("keys", "cues", "values"), columns, strict=True))

    def _learn(self, examples: Sequence[Dialogue | Fact], features: Sequence[Features]) -> Steps[TaskState]:
        candidates: list[tuple[Slot, bool]] = []
        for example in examples:
            identity, is_fact = example.identity, isinstance(example, Fact)
            candidates += [(Slot(identity, x.text, question=x.question), is_fact) for x in lines_of(example)]
            yield None
        # A line that is said often takes one slot, a fact's if there is one.
        facts_last = sorted(range(len(candidates)), key=lambda row: candidates[row][1])
        rows = sorted({(candidates[row][0].text, candidates[row][0].question): row for row in facts_last}.values())
        memory = yield from Memory.write(
            self.network.config.memory.capacity,
            [candidates[row][0] for row in rows],
            pinned=[index for index, row in enumerate(rows) if candidates[row][1]],
            **{name: self._stack(features, name)[rows] for name in ("keys", "cues", "values")},
        )
        user = yield from self.network.adapt(examples)
        # Facts are often typed by someone else, so they set the style only where nothing else does.
        said = [slot.text for slot, is_fact in candidates if not is_fact][:2000]
        stated = [slot.text for slot, _ in candidates[:2000]]
        habits = torch.tensor(StyleStats.of(said) if said else StyleStats.of(stated)._replace(length=0.0))
        return TaskState("dialogue", memory, {"habits": habits} | dict(user))

    def answer(self, state: TaskState, queries: Sequence[Query], options: Options) -> Steps[list[ReplyPrediction]]:
        jobs = (self.complete(state, query, options) for query in queries)
        return [done.prediction for done in (yield from gather(jobs, QUERIES_AT_ONCE, _BATCH_COST))]

    def complete(
        self,
        state: TaskState,
        query: Query,
        options: Options,
        notes: Sequence[str] = (),
        on_text: OnText = lambda number, text: None,
    ) -> Steps[Completion]:
        """Replies to one query. `notes` are quoted beside the memory's lines, for this reply only."""
        decoder, reading = yield from self.decoder(state, query, options, notes, on_text)
        replies = yield from decoder.replies((yield from decoder.read_prompt()))
        read = evidence(state, state.memory, reading)[0] if options.evidence and state.memory and reading else []
        prediction = ReplyPrediction(
            reply=replies[0].text,
            replies=[reply.text for reply in replies] if options.n > 1 else None,
            truncated=not replies[0].finished,
            evidence=read if options.evidence else None,
        )
        return Completion(replies, len(decoder.prompt), prediction)

    def decoder(
        self,
        state: TaskState,
        query: Query,
        options: Options,
        notes: Sequence[str] = (),
        on_text: OnText = lambda number, text: None,
    ) -> Steps[tuple[Decoder, Neighbours | None]]:
        """Reads the memory, and lays out the prompt."""
        config = self.network.config
        context = [Message(role="user", content=query)] if isinstance(query, str) else query
        key = yield from self._query_keys(self.keys.windows(cue_of(context))[-1:])
        reading, value = self.network.recall(state.memory, key) if state.memory else (None, None)
        read = hints_of(state.memory, reading)[0] if state.memory and reading else []

        def cosines(lines: Sequence[Line]) -> Steps[Tensor]:
            return (yield from self._query_keys([self._passage(line) for line in lines])) @ key[0]

        quotes, hints = yield from choose_lines(config, read, notes, context, cosines)
        prompt = self._scribe.prompt(quotes, context, hints)
        user = dict(state.weights)
        habits = StyleStats(*user.pop("habits").tolist()) if user else StyleStats()
        if "beams" not in options.model_fields_set and not options.temperature:
            options = options.model_copy(update={"beams": config.beams})
        manners = LogitRules(self._classes, habits, context, config.brevity_penalty)
        return Decoder(self.network, prompt, value, user, manners, options, on_text), reading

    def _passage(self, line: Line) -> Tokens:
        return self.keys.windows(line.passage, self.keys.config.line_prefix)[0]
