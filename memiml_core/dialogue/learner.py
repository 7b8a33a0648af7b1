"""What both generators offer: replies, suggestions, the ranking of replies written elsewhere, and search."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from memiml_core.dialogue.decoding.conditioned import ConditionedModel, Prefill, Vocabulary
from memiml_core.dialogue.decoding.decoder import Decoder, OnText, Reply, ignore_text
from memiml_core.dialogue.decoding.guard import Guard
from memiml_core.dialogue.decoding.suggestions import diverse, pool_size
from memiml_core.dialogue.model.confidence import Confidence, signs_of
from memiml_core.dialogue.model.critic import summary_of
from memiml_core.dialogue.model.language_model import LanguageModel
from memiml_core.dialogue.prompt.exchanges import SEARCHED_LENGTH, SEARCHED_LINES, cue_of, shortened
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.memory import Neighbours
from memiml_core.runtime.learner import Learner, Query, evidence, validated
from memiml_core.runtime.state import TaskState
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Message
from memiml_core.types.predictions import Candidate, Evidence, Options, ReplyPrediction, Search
from memiml_core.types.steps import Steps, gather, run

_SEQUENCES_AT_ONCE = 8
_BATCH_COST = 3072
_USUAL_TOKENS = 512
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


class Completion(NamedTuple):
    replies: list[Reply]
    prompt_tokens: int
    prediction: ReplyPrediction


def sequences_for(options: Options) -> int:
    """How many attention caches one query holds at a time."""
    if options.beams > 1:
        return max(options.beams, options.n)
    return options.n if options.temperature else pool_size(options.n)


def queries_at_once(options: Options) -> int:
    return max(1, _SEQUENCES_AT_ONCE // sequences_for(options))


class DialogueLearner(Learner[ReplyPrediction]):
    kinds = ("dialogue",)
    default_beams = 1

    def __init__(
        self, name: str, fingerprint: str, keys: KeyNetwork, model: LanguageModel, confidence: Confidence
    ) -> None:
        super().__init__(name, fingerprint, keys)
        self.model, self._confidence, self._vocabulary = model, confidence, Vocabulary(model)
        self.cache_bytes = model.new_cache(1).nbytes * _USUAL_TOKENS
        """About how much memory one reply takes while it is written."""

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
        prepared, candidates, streamed = (yield from self.prepare(state, context, notes)), None, 0
        if options.candidates:
            replies, candidates = yield from self._rank(state, prepared.model, options.candidates)
        else:
            guard = self.guard(state, context, notes)
            prefill = yield from prepared.model.prefill(options.max_tokens)
            replies, streamed = yield from self.write(prepared.model, prefill, guard, options, on_text)
        signs, keys = yield from self.signs(state, prepared, context, replies)
        confidences = self._confidence(torch.tensor(signs)).sigmoid().cpu()
        confidences *= torch.tensor([1.0 if reply.finished else _CUT_SHORT for reply in replies])
        is_pool = not (options.candidates or options.temperature or self._beams(options) > 1)
        order = diverse(confidences, keys.cpu(), options.n) if is_pool else list(range(len(replies)))[: options.n]
        replies = [replies[row] for row in order]
        for number in range(streamed, len(replies)):
            on_text(number, replies[number].text)
        read = (
            evidence(state, state.memory, prepared.read)[0]
            if options.evidence and state.memory and prepared.read
            else []
        )
        confidence = confidences[0].item()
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
        prefill, replies = (yield from model.prefill(max(map(len, tokens)))), []
        for text, ids in zip(texts, tokens, strict=True):
            log_probabilities, states = yield from model.score(prefill, ids)
            replies.append(Reply(text, tuple(log_probabilities), True, summary_of(states)))
        return replies

    def merits(self, replies: Sequence[Reply]) -> list[float]:
        """The critic's logit for each reply, in a model that has one."""
        return [0.0] * len(replies)

    def signs(
        self, state: TaskState, prepared: Prepared, context: Sequence[Message], replies: Sequence[Reply]
    ) -> Steps[tuple[list[list[float]], Tensor]]:
        """What confidence is judged from, and the replies' keys."""
        keys = yield from self.keys_of([reply.text for reply in replies])
        cue, quoted, nearest = cue_of(context), [], 0.0
        if state.memory and prepared.read and prepared.read.rows.numel():
            quoted = [state.memory.slots[row].text for row in prepared.read.rows[0].tolist()]
            nearest = 1 - prepared.read.squared_distances.min().item() / 2
        rows = zip(replies, (keys @ prepared.key).tolist(), self.merits(replies), strict=True)
        return [[*signs_of(r.log_probabilities, r.text, cue, quoted, nearest, fit), m] for r, fit, m in rows], keys

    def decoder(self, model: ConditionedModel, guard: Guard, options: Options) -> Decoder:
        return Decoder(model, self._vocabulary, guard, options)

    def write(
        self, model: ConditionedModel, prefill: Prefill, guard: Guard, options: Options, on_text: OnText = ignore_text
    ) -> Steps[tuple[list[Reply], int]]:
        """Replies to choose from, and how many of the first were streamed."""
        options = options.model_copy(update={"beams": self._beams(options)})
        decoder, count = self.decoder(model, guard, options), sequences_for(options)
        if options.beams > 1:
            return (yield from decoder.search(prefill)), 0
        if count > options.n:  # A pool to choose from: no text is final until all are written.
            return (yield from decoder.write(prefill, count, spare=(count - options.n) // 2)), 0
        return (yield from decoder.write(prefill, count, on_text)), count

    def _beams(self, options: Options) -> int:
        return options.beams if "beams" in options.model_fields_set or options.temperature else self.default_beams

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
