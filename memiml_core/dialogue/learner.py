"""Learns a user's voice from their dialogues and facts, and replies in it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.decoding import Decoder, OnText, Reply
from memiml_core.dialogue.head import UserRows
from memiml_core.dialogue.language_model import Pass
from memiml_core.dialogue.lines import cue_of, lines_of
from memiml_core.dialogue.manners import Habits, Manners, TokenClasses
from memiml_core.dialogue.network import GeneratorNetwork
from memiml_core.examples import Dialogue, Example, Fact, Message
from memiml_core.learner import Features, Learner, Query, evidence, in_batches
from memiml_core.memory import Memory, Reading, Slot
from memiml_core.predictions import Options, ReplyPrediction
from memiml_core.state import TaskState
from memiml_core.steps import Steps, call, gather

QUERIES_AT_ONCE = 8
_BATCH_TOKENS = 512


class Completion(NamedTuple):
    replies: list[Reply]
    prompt_tokens: int
    prediction: ReplyPrediction


class _Recalled(NamedTuple):
    reading: Reading | None
    quotes: list[Slot]
    value: Tensor | None


class DialogueLearner(Learner[ReplyPrediction]):
    kinds = GeneratorNetwork.kinds

    def __init__(self, network: GeneratorNetwork, fingerprint: str) -> None:
        super().__init__(network.config.name, fingerprint, network.keys)
        self.network = network
        self._scribe = network.theta.model.scribe
        self._classes = TokenClasses(self._scribe, network.theta.model.backbone.config.vocab_size, self.device)

    def encode(self, example: Example) -> Steps[Features]:
        assert isinstance(example, Dialogue | Fact)
        lines = lines_of(example)
        keys, values, cues = [], [], []
        for batch in in_batches([self.keys.windows(line.passage, self.keys.config.line_prefix)[0] for line in lines]):
            states = self.keys.states(batch)
            keys.append(self.keys.pool(states))
            values.append(self.network.theta.values(states))
            yield None
        for batch in in_batches([self.keys.windows(line.cue)[-1] for line in lines]):
            cues.append(self.keys(batch))
            yield None
        return {
            "keys": torch.cat(keys).half(),
            "values": torch.cat(values).half(),
            "cues": torch.cat(cues).half(),
        }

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
        said = [slot.text for slot, is_fact in candidates if not is_fact] or [slot.text for slot, _ in candidates]
        habits = torch.tensor(Habits.of(said[:2000]))
        return TaskState("dialogue", memory, {"habits": habits} | (user._asdict() if user else {}))

    def answer(self, state: TaskState, queries: Sequence[Query], options: Options) -> Steps[list[ReplyPrediction]]:
        jobs = (self.complete(state, query, options) for query in queries)
        return [done.prediction for done in (yield from gather(jobs, QUERIES_AT_ONCE, _BATCH_TOKENS))]

    def complete(
        self,
        state: TaskState,
        query: Query,
        options: Options,
        notes: Sequence[str] = (),
        on_text: OnText = lambda number, text: None,
    ) -> Steps[Completion]:
        """Replies to one query. `notes` are quoted beside the memory's lines, for this reply only."""
        context = [Message(role="user", content=query)] if isinstance(query, str) else query
        recalled = yield from self._recall(state, context)
        noted = [Slot("", line.text) for note in notes for line in lines_of(Fact(fact=note))]
        prompt = self._scribe.prompt(noted[: self.network.config.memory.neighbours] + recalled.quotes, context)
        habits = Habits(*state.weights["habits"].tolist()) if state.weights else Habits()
        manners = Manners(self._classes, habits, context)
        replies = yield from Decoder(
            self.network, prompt, recalled.value, _user(state), manners, options, on_text
        ).replies()
        read = evidence(state, state.memory, recalled.reading)[0] if state.memory and recalled.reading else []
        prediction = ReplyPrediction(
            reply=replies[0].text,
            replies=[reply.text for reply in replies] if options.n > 1 else None,
            truncated=not replies[0].finished,
            evidence=read if options.evidence else None,
        )
        return Completion(replies, len(prompt), prediction)

    def reply_loss(self, state: TaskState, context: Sequence[Message], reply: str) -> Steps[float]:
        """The negative log-likelihood of a given reply and its end, under the prompt that `complete` uses."""
        recalled = yield from self._recall(state, context)
        transcript = self._scribe.transcript(recalled.quotes, context, [Message(role="assistant", content=reply)])
        values = None if recalled.value is None else recalled.value[transcript.replies]
        inputs = Pass(transcript.ids, transcript.outputs, values)
        (output,) = yield from call(self.network.infer, [inputs], len(inputs.ids))
        logits = self.network.theta.head(output, _user(state))
        return cross_entropy(logits, torch.tensor(transcript.targets, device=self.device), reduction="sum").item()

    def _recall(self, state: TaskState, context: Sequence[Message]) -> Steps[_Recalled]:
        if state.memory is None:
            return _Recalled(None, [], None)
        key = yield from self._query_keys(self.keys.windows(cue_of(context))[-1:])
        reading, value = self.network.recall(state.memory, key)
        rows = reading.rows[0].tolist() if self.network.config.quote_lines else []
        return _Recalled(reading, [state.memory.slots[row] for row in rows], value)


def _user(state: TaskState) -> UserRows | None:
    return UserRows(state.weights["vocabulary"], state.weights["rows"]) if "rows" in state.weights else None
