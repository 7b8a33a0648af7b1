"""The words and word pairs of a text. They carry what an embedding blurs: "how long", "not", a product's name."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from zlib import crc32

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

_WORD = re.compile(r"\w+|[^\w\s.,'\"’]")
_MOST_WORDS = 48
_STEM = 5
_SHORTEST = 16
"""A text of fewer terms is scaled as if it had this many, so that one term means as much in any short text."""


def terms_of(text: str) -> list[int]:
    """Hashes of the first words, cut to their stems, and of each pair of them."""
    stems = [word[:_STEM] for word in _WORD.findall(text[: 12 * _MOST_WORDS].lower())[:_MOST_WORDS]]
    pairs = (f"{first} {second}" for first, second in pairwise(["", *stems]))
    # A pair's hash is odd and a word's even.
    return sorted({2 * crc32(stem.encode()) for stem in stems} | {2 * crc32(pair.encode()) + 1 for pair in pairs})


def term_entries(texts: Sequence[str], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For every term of every text: the text's row, the term, and its value."""
    found = [terms_of(text) for text in texts]
    lengths = torch.tensor([len(terms) for terms in found], dtype=torch.long, device=device)
    terms = torch.tensor([term for terms in found for term in terms], dtype=torch.long, device=device)
    rows = torch.repeat_interleave(lengths)
    return rows, terms, (1 - 0.5 * (terms % 2)) * lengths.clamp(min=_SHORTEST).rsqrt()[rows]


def term_logits(weights: Mapping[str, Tensor], texts: Sequence[str]) -> Tensor:
    """What the texts' terms add to each label's logit, [texts, labels]."""
    known, table = weights["terms"], weights["term_weights"]
    if not len(known):
        return table.new_zeros(len(texts), table.shape[1])
    rows, terms, values = term_entries(texts, known.device)
    places = torch.searchsorted(known, terms).clamp(max=len(known) - 1)
    starts = torch.searchsorted(rows, torch.arange(len(texts), device=known.device))
    return embedding_bag(
        places, table, starts, mode="sum", per_sample_weights=(values * (known[places] == terms)).to(table)
    )
