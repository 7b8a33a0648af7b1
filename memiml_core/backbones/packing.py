"""Runs sequences of any lengths through a transformers model as one row, with no padding.

Only attention mixes positions, so it alone has to know where one sequence ends and the next starts.
A sequence's result therefore does not depend on its batch mates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

ATTENTION_NAME = "memiml_packed"


@dataclass(frozen=True)
class Span:
    """One sequence's new tokens. With a cache, they follow the `start` tokens already in it."""

    length: int
    start: int = 0
    cache: Tensor | None = None
    """[layers, 2, key-value heads, capacity, head size]"""


class Layout(Protocol):
    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Each of [T, heads, d] to the like."""


def packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _: None, *, layout: Layout, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """An attention function for transformers' `AttentionInterface`: [1, heads, T, d] to [1, T, heads, d]."""
    q, k, v = (s.transpose(1, 2).reshape(-1, int(s.shape[1]), int(s.shape[3])) for s in (query, key, value))
    return layout.attend(module, q, k, v, scaling).unsqueeze(0), None


def packed(spans: Sequence[Span], device: torch.device) -> dict[str, Any]:
    """The arguments that tell a model how its one row is made up."""
    ids = [position for span in spans for position in range(span.start, span.start + span.length)]
    return {"position_ids": torch.tensor([ids], device=device), "layout": _Runs(spans)}


class _Runs:
    """Neighbouring spans that can be attended to in one way."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._runs: list[Layout] = []
        self._sizes = []
        for (length, cached), group in groupby(spans, lambda span: (span.length, span.cache is not None)):
            run = list(group)
            parts = [run] if length == 1 or not cached else [[span] for span in run]
            self._runs += [(_Steps if length == 1 else _Continued)(p) if cached else _Whole(length) for p in parts]
            self._sizes += [length * len(part) for part in parts]

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if len(self._runs) == 1:
            return self._runs[0].attend(module, query, key, value, scale)
        pieces = zip(self._runs, *(states.split(self._sizes) for states in (query, key, value)), strict=True)
        return torch.cat([run.attend(module, q, k, v, scale) for run, q, k, v in pieces])


class _Whole:
    """Sequences of one length, with no cache."""

    def __init__(self, length: int) -> None:
        self._length = length

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        q, k, v = (states.unflatten(0, (-1, self._length)).transpose(1, 2) for states in (query, key, value))
        return _attend(q, k, v, None, bool(module.is_causal), scale).transpose(1, 2).flatten(0, 1)


class _Continued:
    """Several more tokens of one cached sequence."""

    def __init__(self, spans: Sequence[Span]) -> None:
        (span,) = spans
        assert span.cache is not None
        self._start, self._cache = span.start, span.cache[:, :, None, :, : span.start + span.length]
        visible = torch.ones(span.length, span.start + span.length, dtype=torch.bool, device=span.cache.device)
        self._mask = visible.tril(span.start) if span.start else None

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        k, v = self._cache[module.layer_idx]
        k[0, :, self._start :], v[0, :, self._start :] = key.transpose(0, 1), value.transpose(0, 1)
        return _attend(query.transpose(0, 1)[None], k, v, self._mask, not self._start, scale)[0].transpose(0, 1)


class _Steps:
    """One more token of each of several cached sequences. Decoding spends its time here, so views are made once."""

    def __init__(self, spans: Sequence[Span]) -> None:
        caches = [(span.cache.flatten(0, 1), span.start) for span in spans if span.cache is not None]
        self._seen = [cache[:, None, :, : start + 1].unbind() for cache, start in caches]
        self._new = [cache[:, :, start].unbind() for cache, start in caches]

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        k, v = 2 * module.layer_idx, 2 * module.layer_idx + 1
        torch._foreach_copy_([own[part] for part in (k, v) for own in self._new], key.unbind() + value.unbind())
        # The heads that share a key-value head pass for several queries of it.
        queries = query.reshape(len(key), 1, key.shape[1], -1, key.shape[2]).unbind()
        pairs = zip(queries, self._seen, strict=True)
        outputs = [scaled_dot_product_attention(q, own[k], own[v], scale=scale) for q, own in pairs]
        return torch.cat(outputs).reshape(query.shape)


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    if not (q.is_cpu and v.dtype == torch.bfloat16):
        return scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)
    # Training on a CPU. The fused bfloat16 kernel is slow there, and so are small bfloat16 products.
    length, dtype = q.shape[2], torch.bfloat16 if q.shape[2] >= 64 else torch.float32
    with torch.autocast("cpu", enabled=False):
        grouped = (q * scale).to(dtype).reshape(*k.shape[:2], -1, q.shape[3])
        scores = (grouped @ k.to(dtype).mT).view(*q.shape[:3], length)
        if causal:
            scores = scores + scores.new_full((length, length), -torch.inf).triu(1)
        return (scores.softmax(3).view(*k.shape[:2], -1, length) @ v.to(dtype)).view(q.shape).to(v.dtype)
