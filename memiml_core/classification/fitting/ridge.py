"""Ridge regression from points and terms to labels. Unlike class means, it tells apart labels that occur together."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from memiml_core.classification.fitting.terms import term_entries
from memiml_core.types.steps import Steps

_MOST_TERM_WEIGHTS = 500_000
_MOST_TERMS = 8192
_TERMS_AT_ONCE = 512


class Ridge(NamedTuple):
    rows: Tensor
    """[labels, d]"""
    terms: Tensor
    """Sorted, [terms]"""
    term_weights: Tensor
    """[terms, labels]"""
    from_terms: Tensor
    """What the terms give to each point, [n, labels]"""
    left_out: Tensor
    """What each point would get from all the others, [n, labels]"""


def fit_ridge(points: Tensor, texts: Sequence[str], targets: Tensor, noise: Tensor, term_share: Tensor) -> Steps[Ridge]:
    """A point with more `noise` [n] counts for less. `term_share` weighs the terms against the points."""
    rows, terms, values = term_entries(texts, points.device)
    yield None
    known, columns, counts = terms.unique(return_inverse=True, return_counts=True)
    most = min(_MOST_TERMS, _MOST_TERM_WEIGHTS // targets.shape[1])
    is_kept = torch.zeros_like(known, dtype=torch.bool)
    is_kept[counts.argsort(descending=True, stable=True)[:most]] = True
    order = columns.argsort(stable=True)
    order = order[is_kept[columns[order]]]
    rows, columns, values = rows[order], columns[order], values[order].to(points)
    overlaps = yield from _overlaps(len(points), rows, columns, values, counts)
    kernel = points @ points.T + term_share * overlaps + noise.diag()
    yield None
    factor = torch.linalg.cholesky(kernel)
    yield None
    inverse = torch.cholesky_inverse(factor)
    yield None
    duals = inverse @ targets
    starts = counts[is_kept].cumsum(0) - counts[is_kept]
    term_weights = term_share * embedding_bag(rows, duals, starts, mode="sum", per_sample_weights=values)
    left_out = targets - duals / inverse.diagonal()[:, None]
    return Ridge(duals.T @ points, known[is_kept], term_weights, term_share * overlaps @ duals, left_out)


def _overlaps(size: int, rows: Tensor, columns: Tensor, values: Tensor, counts: Tensor) -> Steps[Tensor]:
    """The dot products of the texts' terms, [size, size]. Most terms occur once, and only add to the diagonal."""
    is_shared = counts[columns] > 1
    overlaps = values.new_zeros(size).index_add(0, rows[~is_shared], values[~is_shared].square()).diag()
    shared, columns = columns[is_shared].unique(return_inverse=True)
    table = values.new_zeros(size, len(shared)).index_put((rows[is_shared], columns), values[is_shared])
    for part in table.split(_TERMS_AT_ONCE, dim=1):
        overlaps.addmm_(part, part.T)
        yield None
    return overlaps
