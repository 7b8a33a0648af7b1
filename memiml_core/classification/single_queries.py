"""Answers one query to each of many tasks in one batch: the metric, search, recall, scoring and familiarity.

Each row of the batch carries its own task's weights and memory, padded to the largest. The number of operator calls
and of waits for the device does not depend on the number of rows.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.familiarity import Familiarity, Taught, familiarities
from memiml_core.classification.fitting.metric import TaskMetric
from memiml_core.classification.fitting.terms import term_entries
from memiml_core.classification.model.across_tasks import ABSENT, Stacked, unstack
from memiml_core.classification.model.imitating import ImitatingClassifier
from memiml_core.method.memory import Neighbours
from memiml_core.runtime.state import TaskState

_MOST_SLOTS_ON_A_CPU, _MOST_TERMS_ON_A_CPU = 128, 2048
"""There, copying a larger task into a batch costs more than searching it where it is, with FAISS."""
_SMALLEST_TASKS_AT_ONCE = 256
_FAR = 1e4
"""The distance of a slot that only pads a memory, and how far a label that only pads a task lies below the others."""
_RECALLED = ("points", "term_logits", "distances", "neighbours", "values", "rows", "levels", "is_strange")


class SingleQuery(NamedTuple):
    state: TaskState
    text: str
    key: Tensor


class Scored(NamedTuple):
    """What a task makes of some texts."""

    probabilities: Tensor
    """[Q, labels]"""
    reading: Neighbours
    familiarity: Familiarity


class SingleQueries:
    def __init__(self, network: ImitatingClassifier) -> None:
        self.network, self._neighbours = network, network.config.memory.neighbours
        self.exported: Callable[[Stacked], Sequence[Tensor]] | None = None
        """A faster form of `recall`."""

    def suits(self, state: TaskState) -> bool:
        assert state.memory
        terms = len(state.weights.get("terms", ()))
        is_small = len(state.memory.slots) <= _MOST_SLOTS_ON_A_CPU and terms <= _MOST_TERMS_ON_A_CPU
        return is_small or not state.memory.keys.is_cpu

    @torch.inference_mode()
    def answer(self, queries: Sequence[SingleQuery]) -> list[Scored]:
        """The function that the scheduler batches. Tasks of one kind and about one size go together."""
        groups, answers = defaultdict(list), dict[int, Scored]()
        for number, (state, _, _) in enumerate(queries):
            assert state.memory
            sizes = len(state.labels) // 16, len(state.memory.slots) // 64, len(state.weights.get("terms", ())) // 1024
            groups[state.kind, max(sizes).bit_length()].append(number)
        for (_, doublings), group in groups.items():
            most = max(1, _SMALLEST_TASKS_AT_ONCE >> doublings)
            for numbers in (group[start : start + most] for start in range(0, len(group), most)):
                answers.update(zip(numbers, self._answer_alike([queries[n] for n in numbers]), strict=True))
        return [answers[number] for number in range(len(queries))]

    def stack(self, queries: Sequence[SingleQuery]) -> Stacked:
        """The inputs of `recall`."""
        states, texts, keys = zip(*queries, strict=True)
        device, slots = keys[0].device, max(self._neighbours, 3)
        stacked = {name: _padded([state.weights[name] for state in states]) for name in TaskMetric._fields}
        stacked |= {"keys": _padded(keys), "floor": _padded([state.weights["familiarity_floor"] for state in states])}
        stacked["memory"] = _padded([state.memory.keys for state in states], slots)
        for name in ("values", "embeddings", "is_example"):
            stacked[f"slot_{name}"] = _padded([state.memory.columns[name] for state in states], slots)
        stacked["is_slot"] = _below([len(state.memory.slots) for state in states], stacked["memory"].shape[1], device)
        labels = stacked["slot_values"].shape[2]
        if "terms" in states[0].weights:
            for name in ("terms", "term_weights", "label_embeddings"):
                stacked[name] = _padded([state.weights[name] for state in states])
        else:  # A model that learns from examples alone.
            stacked["terms"] = torch.zeros(len(states), 1, dtype=torch.long, device=device)
            stacked["term_weights"] = torch.zeros(len(states), 1, labels, device=device)
            stacked["label_embeddings"] = torch.zeros(len(states), labels, self.network.keys.width, device=device)
        entries = term_entries(texts, torch.device("cpu"))
        for name, column in zip(("entry_rows", "entry_terms", "entry_values"), entries, strict=True):
            stacked[name] = (column if len(column) else column.new_zeros(1)).to(device)
        return stacked

    def recall(self, given: Stacked) -> Sequence[Tensor]:
        """`Queries.of` and `familiarity_of` with a task for each row. The results are those named in `_RECALLED`."""
        keys, memory, axes = given["keys"], given["memory"], given["axes"]
        centred = (normalize(keys * given["scales"]) - given["centre"])[:, None]
        points = normalize((centred - centred @ axes.transpose(1, 2) @ axes)[:, 0], eps=1e-3)
        distances = ((memory - points[:, None]) ** 2).sum(2).masked_fill(~given["is_slot"], _FAR)
        distances, rows = distances.topk(self._neighbours, largest=False)
        rows = torch.where(distances < _FAR, rows, 0)
        tasks = torch.arange(keys.shape[0], device=keys.device)

        entry_rows = given["entry_rows"]
        is_known, places = (given["terms"][entry_rows] == given["entry_terms"][:, None]).float().max(1)
        shares = (tasks[:, None] == entry_rows) * (given["entry_values"] * is_known)
        term_logits = shares @ given["term_weights"][entry_rows, places]

        columns = (given[name] for name in ("slot_embeddings", "slot_is_example", "slot_values", "is_slot"))
        taught = Taught(*columns, given["floor"], given["label_embeddings"])  # type: ignore[call-arg]
        levels, is_strange = familiarities(taught, self.network.keys.embeddings_of(keys)[:, None])
        neighbours, values = memory[tasks[:, None], rows], given["slot_values"][tasks[:, None], rows].float()
        return points, term_logits, distances, neighbours, values, rows, levels, is_strange

    def _answer_alike(self, queries: Sequence[SingleQuery]) -> list[Scored]:
        network, states, given = self.network, [query.state for query in queries], self.stack(queries)
        stacked = dict(zip(_RECALLED, (self.exported or self.recall)(given), strict=True))
        stacked |= {name: _padded([state.weights[name] for state in states]) for name in network.scoring_weights}
        counts, kind, keys = [len(state.labels) for state in states], states[0].kind, given["keys"]
        absent = np.float32(-_FAR) * (np.arange(max(counts)) >= np.array(counts)[:, None])
        stacked |= {"keys": keys, ABSENT: torch.from_numpy(absent).to(keys.device)}
        scores = network.exported[kind](stacked) if network.exported else network.score(*unstack(kind, stacked))
        scores, rows, distances = scores.cpu(), stacked["rows"].cpu(), stacked["distances"].cpu()
        levels, is_strange, answers = stacked["levels"].tolist(), stacked["is_strange"].tolist(), []
        for row, state in enumerate(states):
            assert state.memory
            read = slice(row, row + 1), slice(len(state.memory.slots))
            reading, familiarity = Neighbours(rows[read], distances[read]), Familiarity(levels[row], is_strange[row])
            answers.append(Scored(scores[row : row + 1, : counts[row]], reading, familiarity))
        return answers


def _padded(tensors: Sequence[Tensor], least: int = 1) -> Tensor:
    """Stacks tensors whose first two lengths may differ, with zeros. The result has at least `least` rows for each."""
    first, shapes = tensors[0], [tensor.shape for tensor in tensors]
    if shapes.count(first.shape) == len(shapes) and (not first.ndim or first.shape[0] >= least):
        return first[None] if len(tensors) == 1 else torch.stack(list(tensors))
    lengths, *widths = zip(*shapes, strict=True)
    height, rest = max(least, *lengths), [max(sizes) for sizes in widths]
    if all(min(sizes) == max(sizes) for sizes in widths):
        filled = torch.from_numpy(np.flatnonzero(np.arange(height) < np.array(lengths)[:, None])).to(first.device)
        padded = first.new_zeros(len(tensors) * height, *rest).index_copy_(0, filled, torch.cat(list(tensors)))
        return padded.view(len(tensors), height, *rest)
    is_filled = _below(lengths, height, first.device)[:, :, None] & _below(widths[0], rest[0], first.device)[:, None]
    return first.new_zeros(is_filled.shape).masked_scatter_(is_filled, torch.cat([t.flatten() for t in tensors]))


def _below(lengths: Sequence[int], size: int, device: torch.device) -> Tensor:
    """[lengths, size], true in the first so many places of each row."""
    return torch.from_numpy(np.arange(size) < np.array(lengths)[:, None]).to(device)
