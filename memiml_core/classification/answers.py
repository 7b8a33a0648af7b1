"""Turns a text's probabilities into the fields of its answer."""

import heapq
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from memiml_core.runtime.state import TaskState

_CLAUSE_PENALTY = 0.25
"""In logits. A text has several clauses, and each is one more chance of a wrong tag."""


def answer_fields(state: TaskState, probabilities: Sequence[float], legible: bool, top_k: int | None) -> dict[str, Any]:
    scores = dict(zip(state.labels, probabilities, strict=True))
    if not legible:
        # The scores keep their order, but claim almost nothing.
        level = 0.0 if state.kind == "multilabel" else 1 / len(scores)
        scores = {label: 0.9 * level + 0.1 * score for label, score in scores.items()}
    answer: dict[str, Any]
    if state.kind == "multilabel":
        chosen = sorted((label for label, p in scores.items() if p >= 0.5), key=lambda label: -scores[label])
        answer = {"labels": chosen, "confidence": min(max(p, 1 - p) for p in scores.values()) if legible else 0}
    else:
        best = max(scores, key=scores.__getitem__)
        answer = {"label": best, "confidence": scores[best]}
    return answer | {"scores": dict(heapq.nlargest(top_k, scores.items(), key=itemgetter(1))) if top_k else scores}


def merged_tags(whole: Tensor, by_clause: Tensor) -> Tensor:
    """Each tag's probability [labels], from the whole text's and its clauses' [clauses, labels]."""
    if not len(by_clause):
        return whole
    return torch.maximum(whole, (by_clause.amax(0).logit(1e-6) - _CLAUSE_PENALTY).sigmoid())
