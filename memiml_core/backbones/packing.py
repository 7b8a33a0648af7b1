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

from memiml_core.backbones.caches import Cache
from memiml_core.backbones.ragged import Ragged

ATTENTION_NAME = "memiml_packed"
_BLOCK = 128
_FEW_TOKENS = 16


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
    cache: Cache | None = None
    branches: tuple[Branch, ...] = ()
    """The span ends with these, one after another. What precedes them all is the trunk."""
    lane: int = 0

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


def attention_order(cache: Cache, length: int) -> tuple[int, bool, int]:
    """Cached spans that are sorted by this take the fewest attention calls.

    One call pads all its spans to the longest, so prompts and steps of replies are kept apart.
    """
    return id(cache.block), length > _FEW_TOKENS, cache.row


class _Runs:
    """Neighbouring spans that one attention call serves."""

    def __init__(self, spans: Sequence[Span]) -> None:
        def kind(span: Span) -> object:
            return attention_order(span.cache, span.length)[:2] if span.cache else [span.length, span.branches]

        runs = [list(run) for _, run in groupby(spans, kind)]
        self._runs: list[Layout] = [_Cached(r) if r[0].cache else _Whole(r[0].length, r[0].branches) for r in runs]
        self._sizes = [sum(span.length for span in run) for run in runs]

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


class _Cached:
    """More tokens of sequences whose caches lie in one block. What all layers need is worked out once."""

    def __init__(self, spans: Sequence[Span]) -> None:
        tokens = [
            (s.cache, slot) for s in spans if s.cache for slot in s.cache.slots(s.start, s.start + s.length, s.lane)
        ]
        self._block = block = tokens[0][0].block
        numbers = [(cache.row * block.capacity + slot, slot, cache.shared, cache.lanes) for cache, slot in tokens]
        self._places, *columns = torch.tensor(list(zip(*numbers, strict=True)), device=block.store.device)
        rows, sizes = zip(*((row, len(list(run))) for row, run in groupby(c.row for c, _ in tokens)), strict=True)
        seen = block.store[:, :, : 1 + max(slot for _, slot in tokens)].transpose(2, 3)
        self._rows = None
        # Rows that lie close together are read in place, with any idle ones between them. Others are copied.
        if list(rows) == sorted(set(rows)) and rows[-1] - rows[0] < 2 * len(rows):
            seen, size_of = seen[:, rows[0] : rows[-1] + 1], dict(zip(rows, sizes, strict=True))
            sizes = tuple(size_of.get(row, 0) for row in range(rows[0], rows[-1] + 1))
        else:
            self._rows = torch.tensor(rows, device=seen.device)
        self._seen, self._queries = seen.unbind(), Ragged(sizes, seen.device)
        slot, shared, lanes = (self._queries.padded(column)[:, None, :, None] for column in columns)
        others = torch.arange(seen.shape[3], device=seen.device)
        self._is_hidden = (others > slot) | ((others >= shared) & ((slot - others) % lanes != 0))
        self._mask: Tensor | None = None

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        dtype, first = self._block.store.dtype, 2 * module.layer_idx
        for part, states in enumerate((key, value), start=first):
            self._block.parts[part].index_copy_(0, self._places, states.detach().to(dtype))
        k, v = (seen if self._rows is None else seen[self._rows] for seen in self._seen[first : first + 2])
        # The heads that share a key-value head pass for more queries of it.
        sharing = query.shape[1] // key.shape[1]
        q = self._queries.padded(query.to(dtype)).unflatten(2, (-1, sharing)).transpose(1, 2).flatten(2, 3)
        if self._mask is None:
            is_hidden = self._is_hidden.repeat_interleave(sharing, dim=2)
            self._mask = q.new_zeros(is_hidden.shape).masked_fill_(is_hidden, -torch.inf)
        outputs = scaled_dot_product_attention(q, k, v, self._mask, scale=scale)
        return self._queries.packed(outputs.unflatten(2, (-1, sharing)).transpose(1, 2)).flatten(1, 2)


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    if not (q.is_cpu and torch.is_autocast_enabled("cpu")):
        return scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)
    # Training on a CPU, where the fused kernel takes three times as long as plain products.
    length = q.shape[2]
    dtype = torch.bfloat16 if length >= 64 else torch.float32  # Small bfloat16 products are slow too.
    with torch.autocast("cpu", enabled=False):
        q, k, v = (q * scale).to(dtype), k.to(dtype), v.to(dtype)
        if mask is None and not causal:
            return _plain_attention(q, k, v, 0)
        hidden = ~(torch.ones(length, length, dtype=torch.bool).tril() if mask is None else mask)
        bias = q.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)
        # No query sees a later key, so a block of them needs only the keys up to its end.
        blocks = [(slice(start, start + _BLOCK), slice(start + _BLOCK)) for start in range(0, length, _BLOCK)]
        parts = [_plain_attention(q[:, :, i], k[:, :, j], v[:, :, j], bias[i, j]) for i, j in blocks]
        return torch.cat(parts, dim=2)


def _plain_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | float) -> Tensor:
    """The heads that share a key-value head pass for more queries of it."""
    scores = (q.reshape(*k.shape[:2], -1, q.shape[3]) @ k.mT).view(*q.shape[:3], -1) + bias
    return (scores.softmax(3).view(*k.shape[:2], -1, k.shape[2]) @ v).view(q.shape)
