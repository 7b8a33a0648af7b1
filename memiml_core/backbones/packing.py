"""Runs sequences of any lengths through a transformers model as one row, with no padding.

Only attention mixes positions, so it alone has to know where one sequence ends and the next starts.
A sequence's result therefore does not depend on its batch mates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

ATTENTION_NAME = "memiml_packed"
_BLOCK = 128


class Branch(NamedTuple):
    """A continuation that sees what it continues, but not the other continuations."""

    length: int
    parent: int | None = None
    """The number of the earlier branch that it continues. Without one it continues the trunk."""


@dataclass(frozen=True)
class Span:
    """One sequence's new tokens. With a cache, they follow the `start` tokens already in it."""

    length: int
    start: int = 0
    cache: Tensor | None = None
    """[layers, 2, key-value heads, capacity, head size]"""
    branches: tuple[Branch, ...] = ()
    """The span ends with these, one after another. What precedes them all is the trunk."""

    def positions(self) -> list[int]:
        trunk = self.start + self.length - sum(branch.length for branch in self.branches)
        positions, ends = list(range(self.start, trunk)), list[int]()
        for length, parent in self.branches:
            start = trunk if parent is None else ends[parent]
            positions += range(start, start + length)
            ends.append(start + length)
        return positions


class Layout(Protocol):
    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Attention's output for the queries. All four tensors are [tokens, heads, head size]."""


def packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _: None, *, layout: Layout, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """An attention function for transformers' `AttentionInterface`: [1, heads, T, d] to [1, T, heads, d]."""
    q, k, v = (s.transpose(1, 2).reshape(-1, int(s.shape[1]), int(s.shape[3])) for s in (query, key, value))
    return layout.attend(module, q, k, v, scaling).unsqueeze(0), None


def packed(spans: Sequence[Span], device: torch.device) -> dict[str, Any]:
    """The arguments that tell a model how its one row is made up."""
    ids = [position for span in spans for position in span.positions()]
    return {"position_ids": torch.tensor([ids], device=device), "layout": _Runs(spans)}


class _Runs:
    """Neighbouring spans that can be attended to in one way."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._runs: list[Layout] = []
        self._sizes = []
        for (length, cached, branches), group in groupby(spans, lambda s: (s.length, s.cache is not None, s.branches)):
            run = list(group)
            parts = [run] if length == 1 or not cached else [[span] for span in run]
            for part in parts:
                self._runs.append((_Steps if length == 1 else _Continued)(part) if cached else _Whole(length, branches))
                self._sizes.append(length * len(part))

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if len(self._runs) == 1:
            return self._runs[0].attend(module, query, key, value, scale)
        pieces = zip(self._runs, *(states.split(self._sizes) for states in (query, key, value)), strict=True)
        return torch.cat([run.attend(module, q, k, v, scale) for run, q, k, v in pieces])


class _Whole:
    """Sequences of one length, with no cache."""

    def __init__(self, length: int, branches: Sequence[Branch]) -> None:
        self._length, self._mask = length, None
        if branches:
            sees = torch.eye(1 + len(branches), dtype=torch.bool)  # The trunk is part 0.
            for part, (_, parent) in enumerate(branches, start=1):
                sees[part] |= sees[0 if parent is None else 1 + parent]
            lengths = [branch.length for branch in branches]
            parts = torch.arange(len(sees)).repeat_interleave(torch.tensor([length - sum(lengths), *lengths]))
            self._mask = sees[parts][:, parts].tril()

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        q, k, v = (states.unflatten(0, (-1, self._length)).transpose(1, 2) for states in (query, key, value))
        mask = None if self._mask is None else self._mask.to(query.device)
        return _attend(q, k, v, mask, bool(module.is_causal) and mask is None, scale).transpose(1, 2).flatten(0, 1)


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
        torch._foreach_copy_([slots[part] for part in (k, v) for slots in self._new], key.unbind() + value.unbind())
        # The heads that share a key-value head pass for several queries of it.
        queries = query.reshape(len(key), 1, key.shape[1], -1, key.shape[2]).unbind()
        pairs = zip(queries, self._seen, strict=True)
        outputs = [scaled_dot_product_attention(q, cache[k], cache[v], scale=scale) for q, cache in pairs]
        return torch.cat(outputs).reshape(query.shape)


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    if not (q.is_cpu and torch.is_autocast_enabled("cpu")):
        return scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)
    # Training on a CPU, where the fused kernel takes three times as long as plain products.
    length, earlier = q.shape[2], k.shape[2] - q.shape[2]
    dtype = torch.bfloat16 if length >= 64 else torch.float32  # Small bfloat16 products are slow too.
    with torch.autocast("cpu", enabled=False):
        q, k, v = (q * scale).to(dtype), k.to(dtype), v.to(dtype)
        if mask is None and not causal:
            return _plain_attention(q, k, v, 0)
        hidden = ~(torch.ones(length, length, dtype=torch.bool).tril() if mask is None else mask)
        bias = q.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)
        # No query sees a later key, so a block of them needs only the keys up to its end.
        blocks = [(slice(start, start + _BLOCK), slice(earlier + start + _BLOCK)) for start in range(0, length, _BLOCK)]
        parts = [_plain_attention(q[:, :, i], k[:, :, j], v[:, :, j], bias[i, j]) for i, j in blocks]
        return torch.cat(parts, dim=2)


def _plain_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | float) -> Tensor:
    """The heads that share a key-value head pass for more queries of it."""
    scores = (q.reshape(*k.shape[:2], -1, q.shape[3]) @ k.mT).view(*q.shape[:3], -1) + bias
    return (scores.softmax(3).view(*k.shape[:2], -1, k.shape[2]) @ v).view(q.shape)
