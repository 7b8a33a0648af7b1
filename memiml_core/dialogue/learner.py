"""What both generators offer: replies, suggestions, the ranking of replies written elsewhere, and search."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.decoding.conditioned import ConditionedModel
from memiml_core.dialogue.decoding.decoder import Decoder, OnText, Reply, ignore_text
from memiml_core.dialogue.decoding.engine import Engine
from memiml_core.dialogue.decoding.guard import Guard
from memiml_core.dialogue.decoding.suggestions import diverse, pool_size
from memiml_core.dialogue.model.confidence import Confidence, Quoted, agreements, likelihood_signs, wording_signs
from memiml_core.dialogue.prompt.exchanges import SEARCHED_LENGTH, SEARCHED_LINES, cue_of, shortened
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.memory import Neighbours
from memiml_core.runtime.learner import Learner, Query, evidence, validated
from memiml_core.runtime.state import TaskState
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Message
from memiml_core.types.predictions import Candidate, Evidence, Options, ReplyPrediction, Search
from memiml_core.types.steps import Steps, gather, run

_QUERIES_AT_ONCE, _BATCH_COST = 8, 1536
_PROMPT_TOKENS = 384
_RIVALS = 3
"""How many replies are written, to send the surest."""
_WORD = re.compile(r"\s*\S+")
_ABSTAIN_BELOW = 0.4
_CUT_SHORT = 0.1
"""Scales the confidence of a reply that did not end: it can seldom be sent as it is."""
_PRIOR_SHARE = 0.8
"""How much of the voice's leaning to a candidate, whatever the message, is taken off its score."""


class Prepared(NamedTuple):
    """All that the memory contributes to one reply."""

    model: ConditionedModel
    key: Tensor
    """Of the message that is being answered."""
    read: Neighbours | None = None
    """The slots that the prompt quotes."""


class Written(NamedTuple):
    replies: list[Reply]
    is_pool: bool = False
    """Whether they are still to be chosen from. If not, the best comes first."""
    was_streamed: bool = False


class Completion(NamedTuple):
    replies: list[Reply]
    prompt_tokens: int
    prediction: ReplyPrediction


def replies_for(options: Options) -> int:
    """How many replies one query may write at a time."""
    if options.beams > 1:
        return max(options.beams, options.n)
    return options.n if options.temperature else pool_size(options.n)


def queries_at_once(options: Options) -> int:
    return max(1, _QUERIES_AT_ONCE // replies_for(options))


class DialogueLearner(Learner[ReplyPrediction]):
    kinds = ("dialogue",)
    default_beams: int | None = None
    """For a request that neither samples nor gives `beams`. With None, it gets the surest of a few replies."""

    def __init__(self, name: str, fingerprint: str, keys: KeyNetwork, engine: Engine, confidence: Confidence) -> None:
        super().__init__(name, fingerprint, keys)
        self.engine, self.model, self._confidence = engine, engine.model, confidence

    def cache_bytes(self, options: Options) -> int:
        """About how much memory a query may take while its replies are written."""
        return self.model.pool.slot_bytes * (_PROMPT_TOKENS + replies_for(options) * options.max_tokens)

    @abstractmethod
    def prepare(self, state: TaskState, context: Sequence[Message], notes: Sequence[str] = ()) -> Steps[Prepared]:
        """Reads the memory, and lays out the prompt. `notes` count as facts, for this reply only."""

    def search(self, state: TaskState, text: str, limit: int = 10) -> list[Evidence]:
        """The remembered lines nearest to a text, nearest first."""
        return run(self.find(state, validated(Search, text=text, limit=limit)))

    def find(self, state: TaskState, search: Search) -> Steps[list[Evidence]]:
        if not state.memory:
            return []
        key = yield from self.keys_of([search.text])
        return evidence(state, state.memory, state.memory.read(key, search.limit))[0]

    def answer(self, state: TaskState, queries: Sequence[Query], options: Options) -> Steps[list[ReplyPrediction]]:
        if options.candidates and len(queries) > 1:
            raise InvalidInputError("candidates: they are ranked for one conversation, so give only one.")
        jobs = (self.complete(state, query, options) for query in queries)
        return [done.prediction for done in (yield from gather(jobs, queries_at_once(options), _BATCH_COST))]

    def complete(
        self,
        state: TaskState,
        query: Query,
        options: Options,
        notes: Sequence[str] = (),
        on_text: OnText = ignore_text,
    ) -> Steps[Completion]:
        """Replies to one query."""
        context = [Message(role="user", content=query)] if isinstance(query, str) else query
        prepared, candidates = (yield from self.prepare(state, context, notes)), None
        if options.candidates:
            replies, candidates = yield from self._rank(state, prepared.model, options.candidates)
            written = Written(replies)
        else:
            written = yield from self.write(prepared.model, self.guard(state, context, notes), options, on_text)
        signs, keys = yield from self.signs(state, prepared, context, written)
        confidences = self._confidence(torch.tensor(signs)).sigmoid().cpu()
        confidences *= torch.tensor([1.0 if reply.finished else _CUT_SHORT for reply in written.replies])
        order = diverse(confidences, keys.cpu(), options.n) if written.is_pool else list(range(len(signs)))[: options.n]
        replies = [written.replies[row] for row in order]
        for number, reply in enumerate(() if written.was_streamed else replies):
            for piece in _WORD.findall(reply.text) if options.n == 1 else [reply.text]:
                on_text(number, piece)
        read = (
            evidence(state, state.memory, prepared.read)[0]
            if options.evidence and state.memory and prepared.read
            else []
        )
        confidence = confidences[order[0]].item()
        prediction = ReplyPrediction(
            reply=replies[0].text,
            replies=[reply.text for reply in replies] if options.n > 1 else None,
            confidence=confidence,
            confidences=confidences[order].tolist() if options.n > 1 else None,
            abstain=confidence < _ABSTAIN_BELOW,
            truncated=not replies[0].finished,
            candidates=candidates,
            evidence=read if options.evidence else None,
        )
        return Completion(replies, len(prepared.model.prompt), prediction)

    def guard(self, state: TaskState, context: Sequence[Message], notes: Sequence[str] = ()) -> Guard:
        texts = [*notes[:SEARCHED_LINES], *(message.content for message in context[-2 * SEARCHED_LINES :])]
        conversation = [shortened(text, SEARCHED_LENGTH) for text in texts]
        return Guard(state.words.get("standing", ()), state.words.get("private", ()), conversation)

    def keys_of(self, messages: Sequence[str]) -> Steps[Tensor]:
        return self._query_keys([self.keys.windows(message)[-1] for message in messages])

    def score(self, model: ConditionedModel, texts: Sequence[str]) -> Steps[list[Reply]]:
        """Given replies, with the log-probabilities that the model gives their tokens."""
        tokens = [self.model.tokenizer.tokens(text) for text in texts]
        prefill, replies = (yield from model.prefill()), []
        for text, ids in zip(texts, tokens, strict=True):
            replies.append(Reply.of(text, *(yield from model.score(prefill, ids))))
        return replies

    def merits(self, replies: Sequence[Reply]) -> list[float]:
        """The critic's logit for each reply, in a model that has one."""
        return [0.0] * len(replies)

    def signs(
        self, state: TaskState, prepared: Prepared, context: Sequence[Message], written: Written
    ) -> Steps[tuple[list[list[float]], Tensor]]:
        """What confidence is judged from, and the replies' keys."""
        replies, cue, quotes = written.replies, cue_of(context), []
        keys = yield from self.keys_of([reply.text for reply in replies])
        if (memory := state.memory) and (read := prepared.read) and (rows := read.rows[0].tolist()):
            orders = memory.columns["orders"][rows].tolist() if "orders" in memory.columns else rows
            cosines = (1 - read.squared_distances[0] / 2).tolist()
            quotes = list(map(Quoted, (memory.slots[row].text for row in rows), cosines, orders))
        agreeing = agreements(keys) if written.is_pool else [0.0] * len(replies)
        others = zip((3 * keys @ prepared.key).tolist(), agreeing, self.merits(replies), strict=True)
        return [
            [*likelihood_signs(reply.log_probabilities, reply.plain), *wording_signs(reply.text, cue, quotes), *rest]
            for reply, rest in zip(replies, others, strict=True)
        ], keys

    def write(
        self, model: ConditionedModel, guard: Guard, options: Options, on_text: OnText = ignore_text
    ) -> Steps[Written]:
        is_open = "beams" not in options.model_fields_set and not options.temperature
        if is_open and self.default_beams:
            options, is_open = options.model_copy(update={"beams": self.default_beams}), False
        decoder, count = Decoder(model, guard, options), replies_for(options)
        prefill = yield from decoder.prefill()
        if options.beams > 1:
            return Written((yield from decoder.search(prefill)))
        if count > options.n:
            return Written((yield from decoder.write(prefill, count, spare=(count - options.n) // 2)), is_pool=True)
        if is_open:
            replies, was_streamed = yield from decoder.race(prefill, _RIVALS, on_text)
            return Written(replies, not was_streamed, was_streamed)
        return Written((yield from decoder.write(prefill, count, on_text)), was_streamed=True)

    def _rank(
        self, state: TaskState, model: ConditionedModel, texts: Sequence[str]
    ) -> Steps[tuple[list[Reply], list[Candidate]]]:
        """The replies, best first, and their scores in the order given."""
        replies = yield from self.score(model, texts)
        unprompted = yield from self.prepare(state, [Message(role="user", content="…")])
        candidates = [
            Candidate(
                text=reply.text,
                log_probability=sum(reply.log_probabilities),
                score=reply.mean_log_probability - _PRIOR_SHARE * prior.mean_log_probability,
            )
            for reply, prior in zip(replies, (yield from self.score(unprompted.model, texts)), strict=True)
        ]
        order = torch.tensor([candidate.score for candidate in candidates]).argsort(descending=True, stable=True)
        return [replies[row] for row in order], candidates
