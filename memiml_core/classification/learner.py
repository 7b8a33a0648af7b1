"""Learns a label set from examples, and labels texts."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.familiarity import familiarity, familiarity_floor
from memiml_core.classification.fitting.support import Support
from memiml_core.classification.language_check import LanguageCheck
from memiml_core.classification.long_texts import Passages, passages_of, task_focused_key
from memiml_core.classification.model.network import LabellerNetwork, Queries
from memiml_core.method.memory import Slot
from memiml_core.runtime.learner import Features, Learner, Query, evidence
from memiml_core.runtime.state import TaskState
from memiml_core.types.errors import InvalidInputError, TaskConflictError
from memiml_core.types.examples import Example, Kind, Labelled, MultiLabelled
from memiml_core.types.predictions import LabelPrediction, Options
from memiml_core.types.steps import Steps, call, run

_QUERIES_AT_ONCE = 64
_SCORING_COST = 4
_CHARACTERS_AT_ONCE = 4000
_SPARE_TOKENS = 256
"""More than counting a text in parts can add to its tokens, by cutting words in two."""


class ClassificationLearner(Learner[LabelPrediction]):
    def __init__(self, network: LabellerNetwork, fingerprint: str) -> None:
        super().__init__(network.config.name, fingerprint, network.keys)
        self.network, self.kinds = network, network.kinds
        self._language_check = LanguageCheck(self.keys.tokenizer, network.config.language)

    def check(self, examples: Sequence[Example]) -> list[int]:
        return run(self.check_in_steps(examples))

    def check_in_steps(self, examples: Sequence[Example]) -> Steps[list[int]]:
        """`check`, with a pause after each example."""
        super().check(examples)
        stray = []
        for row, example in enumerate(examples):
            if not self._language_check.reads(_text(example)):
                stray.append(row)
            yield None
        if 2 * len(stray) > len(examples) and self._language_check.are_foreign([_text(examples[row]) for row in stray]):
            raise InvalidInputError(
                f"examples: the model {self.name!r} cannot read {len(stray)} of these {len(examples)} texts, such "
                f"as examples[{stray[0]}]. For other languages, give the task the model 'multilingual'."
            )
        return stray

    def encode(self, example: Example) -> Steps[Features]:
        """A long example's key is the mean of its windows' keys."""
        passages = yield from self._passages(_text(example))
        states = yield from self._support_states(passages.windows)
        return {"keys": normalize(self.keys.pool(states).mean(0, keepdim=True)).half()}

    def _learn(
        self, kind: Kind, examples: Sequence[Labelled | MultiLabelled], features: Sequence[Features]
    ) -> Steps[TaskState]:
        slots = [Slot(example.identity, example.text, example.label_set) for example in examples]
        support = Support.of(kind, slots, self._stack(features, "keys"))
        if not _can_predict(support):
            return TaskState(support.kind, labels=support.labels)
        state = yield from self.network.fit(support)
        assert state.memory
        floor = familiarity_floor(state.memory.columns["embeddings"].float())
        return replace(state, weights=state.weights | {"familiarity_floor": floor})

    def answer(self, state: TaskState, queries: Sequence[Query], options: Options) -> Steps[list[LabelPrediction]]:
        texts = [query for query in queries if isinstance(query, str)]
        if len(texts) < len(queries):
            raise TaskConflictError(f"This is a {state.kind} task: send `text` or `texts`, not `messages`.")
        if dialogue_options := sorted(options.model_dump(exclude_defaults=True, exclude={"evidence", "top_k"})):
            raise TaskConflictError(f"This is a {state.kind} task: `{dialogue_options[0]}` is only for dialogue.")
        if state.memory is None:
            needed = "one label" if state.kind == "multilabel" else "two labels"
            raise TaskConflictError(
                f"Nothing to predict from yet: the task needs examples of at least {needed}, and has "
                f"{len(state.labels)}. Post more examples."
            )
        predictions = []
        for start in range(0, len(texts), _QUERIES_AT_ONCE):
            part = texts[start : start + _QUERIES_AT_ONCE]
            passages, inputs, merged = [], [], []
            for text in part:
                passages.append(found := (yield from self._passages(text)))
                inputs.append(found.windows + found.pieces)
            keys = yield from self._query_keys([tokens for of_text in inputs for tokens in of_text])
            for found, rows in zip(passages, keys.split([len(of_text) for of_text in inputs]), strict=True):
                merged.append(task_focused_key(state, found, rows))
                if found.pieces:
                    yield None
            predictions += yield from self.label(
                state, part, torch.stack(merged), [p.truncated for p in passages], options.evidence, options.top_k
            )
        return predictions

    def label(
        self,
        state: TaskState,
        texts: Sequence[str],
        keys: Tensor,
        truncated: Sequence[bool],
        with_evidence: bool = False,
        top_k: int | None = None,
    ) -> Steps[list[LabelPrediction]]:
        """Predictions for texts whose keys are known."""
        assert state.memory
        queries = Queries.of(state, texts, keys, self.network.config.memory.neighbours)
        (scored,) = yield from call(self.network.score_all, [(state, queries)], _SCORING_COST * len(texts))
        probabilities = scored.tolist()
        familiar = familiarity(self.keys.embeddings_of(keys), state.memory.columns["embeddings"].float()).tolist()
        floor = state.weights["familiarity_floor"].item()
        read = evidence(state, state.memory, queries.reading) if with_evidence else [None] * len(texts)
        predictions = []
        for row, text in enumerate(texts):
            scores = dict(zip(state.labels, probabilities[row], strict=True))
            # A text that was taught is answered as taught, whatever its language.
            legible = self._language_check.reads(text) or state.memory.slots[queries.reading.rows[row, 0]].text == text
            if not legible:
                scores = _flatten(scores, 0.0 if state.kind == "multilabel" else 1 / len(scores))
            best = max(scores, key=scores.__getitem__)
            if state.kind == "multilabel":
                chosen = sorted((label for label, p in scores.items() if p >= 0.5), key=lambda label: -scores[label])
                answer = {
                    "labels": chosen,
                    "confidence": min(max(p, 1 - p) for p in scores.values()) if legible else 0,
                }
            else:
                answer = {"label": best, "confidence": scores[best]}
            if top_k:
                scores = dict(heapq.nlargest(top_k, scores.items(), key=itemgetter(1)))
            flags = {
                "familiarity": familiar[row],
                "abstain": familiar[row] < floor or not legible,
                "truncated": truncated[row],
            }
            predictions.append(
                LabelPrediction.model_validate(answer | flags | {"scores": scores, "evidence": read[row]})
            )
            if row + 1 < len(texts):
                yield None
        return predictions

    def _passages(self, text: str) -> Steps[Passages]:
        """Tokenising is one step that cannot pause, so it is given little more of a long text than will be read."""
        most, end, count = self.network.config.max_tokens, 0, 0
        while len(text) - end > _CHARACTERS_AT_ONCE and count <= most + _SPARE_TOKENS:
            count += len(self.keys.tokenizer.encode(text[end : (end := end + _CHARACTERS_AT_ONCE)]))
            yield None
        passages = passages_of(self.keys, text[:end] if count > most + _SPARE_TOKENS else text, most)
        yield None
        return passages


def _text(example: Example) -> str:
    assert isinstance(example, Labelled | MultiLabelled)
    return example.text


def _can_predict(support: Support) -> bool:
    return len(support.labels) >= (1 if support.kind == "multilabel" else 2)


def _flatten(scores: dict[str, float], level: float) -> dict[str, float]:
    """Scores that keep their order but claim almost nothing."""
    return {label: 0.9 * level + 0.1 * score for label, score in scores.items()}
