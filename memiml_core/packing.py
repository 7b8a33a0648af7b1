"""Runs sequences of any lengths through a transformers model as one row, with no padding.

Only attention mixes positions, so it alone has to know where one sequence ends and the next starts.
A sequence's result therefore does not depend on its batch mates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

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


def positions(spans: Sequence[Span], device: torch.device) -> Tensor:
    """Position ids, [1, total length]."""
    ids = [position for span in spans for position in range(span.start, span.start + span.length)]
    return torch.tensor([ids], device=device)


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    spans: Sequence[Span],
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """An attention function for transformers' `AttentionInterface`: [1, heads, T, d] to [1, T, heads, d]."""
    # Neighbouring spans of one length are attended to as a batch; a cached span stands alone.
    runs = [list(run) for _, run in groupby(spans, lambda s: s.length if s.cache is None else object())]
    sizes = [len(run) * run[0].length for run in runs]
    pieces = [states[0].transpose(0, 1).split(sizes) for states in (query, key, value)]
    outputs = []
    for run, *states in zip(runs, *pieces, strict=True):
        span, mask, causal = run[0], None, bool(module.is_causal)
        q, k, v = (s.unflatten(0, (len(run), span.length)).transpose(1, 2) for s in states)
        if span.cache is not None:
            end = span.start + span.length
            cache = span.cache[module.layer_idx, :, None, :, :end]
            cache[0, :, :, span.start :], cache[1, :, :, span.start :] = k, v
            k, v = cache
            causal = span.start == 0
            if not causal and span.length > 1:
                mask = torch.ones(span.length, end, dtype=torch.bool, device=q.device).tril(span.start)
        outputs.append(_attend(q, k, v, mask, causal, scaling).transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)[None], None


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
