"""Learns a label set from examples, and labels texts."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor

from memiml_core.classification.answers import answer_fields, merged_tags
from memiml_core.classification.choosing import CANDIDATES, choose, choose_first
from memiml_core.classification.fitting.familiarity import familiarity_of, with_familiarity
from memiml_core.classification.fitting.support import Support
from memiml_core.classification.guidance.meanings import meanings_of
from memiml_core.classification.guidance.pile import pile_budget
from memiml_core.classification.model.imitating import ALMOST_SAME, ImitatingClassifier
from memiml_core.classification.model.network import LabellerNetwork, Queries
from memiml_core.classification.single_queries import Scored, SingleQueries, SingleQuery
from memiml_core.classification.texts.clauses import clauses_of
from memiml_core.classification.texts.reader import Asked, TextReader
from memiml_core.method.memory import Slot
from memiml_core.runtime.learner import Features, Query, evidence, in_order
from memiml_core.runtime.state import Memo, TaskState
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.examples import Declaration, Example, Judged, Kind, Unlabelled
from memiml_core.types.predictions import LabelPrediction, Options
from memiml_core.types.steps import Steps, call

_TAGGED_CLAUSES = 8
_QUERIES_AT_ONCE = 64
_SCORING_COST = 4


class ClassificationLearner(TextReader):
    def __init__(self, network: LabellerNetwork, fingerprint: str) -> None:
        super().__init__(network, fingerprint)
        self.singles = SingleQueries(network) if isinstance(network, ImitatingClassifier) else None

    def _learn(self, kind: Kind, examples: Sequence[Example], features: Sequence[Features]) -> Steps[TaskState]:
        return self._learn_again(kind, examples, features, None)

    def _learn_again(
        self, kind: Kind, examples: Sequence[Example], features: Sequence[Features], memo: Memo | None
    ) -> Steps[TaskState]:
        def name_keys(names: Sequence[str]) -> Steps[Tensor]:
            steps = self._name_keys(names)
            return memo.reuse("names", hashlib.sha256(ascii(names).encode()).digest(), steps) if memo else steps

        labels = tuple(sorted({label for example in examples for label in example.label_set}))
        if len(labels) < (1 if kind == "multilabel" else 2):
            return TaskState(kind, labels=labels)
        rows = list(zip(examples, features, strict=True))
        judged = [(example, columns) for example, columns in rows if isinstance(example, Judged)]
        slots = [Slot(each.identity, each.text, each.label_set, each.aspect or "") for each, _ in judged]
        declared = [
            (example, self._keys_of([columns])) for example, columns in rows if isinstance(example, Declaration)
        ]
        taught = {label for slot in slots for label in slot.labels}
        explained = labels if self.network.guided else [label for label in labels if label not in taught]
        meanings = yield from meanings_of(explained, taught, declared, name_keys)
        # The examples are in the order of their hashes, so the first of a large pile are a fair sample of it.
        pile = [columns for example, columns in rows if isinstance(example, Unlabelled)][: pile_budget(len(labels))]
        support = Support.of(kind, slots, self._keys_of([c for _, c in judged]), meanings, self._keys_of(pile))
        yield None
        state = yield from self.network.fit(replace(support, memo=memo))
        return with_familiarity(state, self.keys, support, self.network.config.guided)

    def answer(self, state: TaskState, queries: Sequence[Query], options: Options) -> Steps[list[LabelPrediction]]:
        texts = [query for query in queries if isinstance(query, str)]
        if len(texts) < len(queries):
            raise TaskConflictError(f"This is a {state.kind} task: send `text` or `texts`, not `messages`.")
        given = options.model_fields_set - {"evidence", "top_k", "aspect"}
        if given and (others := sorted(options.model_dump(include=given, exclude_defaults=True))):
            raise TaskConflictError(f"This is a {state.kind} task: `{others[0]}` is only for dialogue.")
        _check_it_predicts(state)
        predictions = []
        for start in range(0, len(texts), _QUERIES_AT_ONCE):
            part = texts[start : start + _QUERIES_AT_ONCE]
            asked = yield from self._read_for(options.aspect, part) if options.aspect else self._read(state, part)
            predictions += yield from self._label(state, asked, options.evidence, options.top_k)
        return predictions

    def label_encoded(
        self, state: TaskState, examples: Sequence[Example], features: Sequence[Features], top_k: int | None = None
    ) -> Steps[list[LabelPrediction]]:
        """Predictions for labelled or unlabelled examples whose features are known, each on its own aspect."""
        _check_it_predicts(state)
        predictions = []
        for start in range(0, len(examples), _QUERIES_AT_ONCE):
            rows = slice(start, start + _QUERIES_AT_ONCE)
            asked = [
                Asked(example.words, key, has_aspect=bool(getattr(example, "aspect", None)))
                for example, key in zip(examples[rows], self._keys_of(features[rows]), strict=True)
            ]
            predictions += yield from self._label(state, asked, False, top_k)
        return predictions

    def worth_labelling(
        self, state: TaskState, examples: Sequence[Example], features: Sequence[Features], limit: int
    ) -> Steps[list[tuple[int, LabelPrediction | None]]]:
        """The rows of the unlabelled examples whose labels would teach most, best first, each with the present guess.

        They need not be in the state's pile. A task that cannot predict yet gets typical, varied texts and no guesses.
        """
        rows = [row for row in in_order(examples) if isinstance(examples[row], Unlabelled)][: max(CANDIDATES, limit)]
        if not rows:
            return []
        keys = self._keys_of([features[row] for row in rows])
        if state.memory is None:
            taught = self._keys_of(
                [f for example, f in zip(examples, features, strict=True) if isinstance(example, Judged)]
            )
            places = yield from choose_first(self.keys.embeddings_of(keys), self.keys.embeddings_of(taught), limit)
            return [(rows[place], None) for place in places]
        texts, scores = [examples[row].words for row in rows], []
        for start in range(0, len(rows), _QUERIES_AT_ONCE):
            part = slice(start, start + _QUERIES_AT_ONCE)
            scores.append((yield from self._score(state, texts[part], keys[part]))[0])
        places = yield from choose(state, keys, torch.cat(scores), limit)
        rows = [rows[place] for place in places]
        guesses = yield from self.label_encoded(state, [examples[r] for r in rows], [features[r] for r in rows])
        return list(zip(rows, guesses, strict=True))

    def _label(
        self, state: TaskState, asked: Sequence[Asked], with_evidence: bool, top_k: int | None
    ) -> Steps[list[LabelPrediction]]:
        assert state.memory
        scored, reading, (levels, is_strange) = yield from self._judge(state, asked)
        nearest = [state.memory.slots[rows[0]].text for rows in reading.rows.tolist()]
        if state.kind == "multilabel" and self.network.config.guided:
            is_new = (reading.squared_distances[:, 0] > ALMOST_SAME).tolist()
            texts = [each.text if new and not each.has_aspect else "" for each, new in zip(asked, is_new, strict=True)]
            scored = yield from self._with_tags_of_clauses(state, texts, scored)
        read = evidence(state, state.memory, reading) if with_evidence else [None] * len(asked)
        predictions = []
        for row, (each, scores) in enumerate(zip(asked, scored.tolist(), strict=True)):
            # A text that was taught is answered as taught, whatever its language.
            legible = self._reads(each.text) or nearest[row] == each.text
            flags = {"familiarity": levels[row], "abstain": is_strange[row] or not legible}
            fields = answer_fields(state, scores, legible, top_k) | flags
            predictions.append(LabelPrediction(**fields, truncated=each.truncated, evidence=read[row]))
            if row + 1 < len(asked):
                yield None
        return predictions

    def _judge(self, state: TaskState, asked: Sequence[Asked]) -> Steps[Scored]:
        # Where an aspect is given, the text's words may concern any other.
        texts = ["" if each.has_aspect else each.text for each in asked]
        if len(asked) == 1 and self.singles and self.singles.suits(state):
            (found,) = yield from call(self.singles.answer, [SingleQuery(state, texts[0], asked[0].key)], _SCORING_COST)
            return found
        keys = torch.stack([each.key for each in asked])
        scored, queries = yield from self._score(state, texts, keys)
        return Scored(scored, queries.reading, familiarity_of(state, self.keys.embeddings_of(keys)))

    def _score(self, state: TaskState, texts: Sequence[str], keys: Tensor) -> Steps[tuple[Tensor, Queries]]:
        queries = Queries.of(state, texts, keys, self.network.config.memory.neighbours)
        (scored,) = yield from call(self.network.score_all, [(state, queries)], _SCORING_COST * len(texts))
        return scored.to(keys), queries

    def _with_tags_of_clauses(self, state: TaskState, texts: Sequence[str], scored: Tensor) -> Steps[Tensor]:
        """A text also gets the tags that any of its clauses clearly has: its one key blurs a second topic."""
        by_text = [found if len(found := clauses_of(text, _TAGGED_CLAUSES)) > 1 else [] for text in texts]
        clauses, parts = list(chain.from_iterable(by_text)), []
        for start in range(0, len(clauses), _QUERIES_AT_ONCE):
            part = clauses[start : start + _QUERIES_AT_ONCE]
            keys = yield from self._query_keys(self._first_windows(part))
            parts.append((yield from self._score(state, part, keys))[0].to(scored))
        by_clause = torch.cat([scored[:0], *parts]).split(list(map(len, by_text)))
        return torch.stack([merged_tags(whole, each) for whole, each in zip(scored, by_clause, strict=True)])


def _check_it_predicts(state: TaskState) -> None:
    if state.memory is None:
        needed = "one label" if state.kind == "multilabel" else "two labels"
        raise TaskConflictError(
            f"Nothing to predict from yet: the task needs at least {needed}, and has {len(state.labels)}. "
            "Post examples, or declare labels."
        )
