"""Reads texts that are longer than the encoder's window."""

import re
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.metric import TaskMetric
from memiml_core.method.keys import KeyNetwork, Tokens
from memiml_core.runtime.state import TaskState

_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+|\n+")
_PIECE_TOKENS = (8, 96)
_TEMPERATURE = 0.05


class Passages(NamedTuple):
    windows: list[Tokens]
    pieces: list[Tokens]
    """A long text's sentences. A text that fits one window has none."""
    truncated: bool


def passages_of(network: KeyNetwork, text: str, max_tokens: int) -> Passages:
    ids = network.tokenizer.encode(text)
    windows = network.cut(ids[:max_tokens], network.config.window)
    if len(windows) == 1:
        return Passages(windows, [], len(ids) > max_tokens)
    shortest, longest = _PIECE_TOKENS
    groups: list[Tokens] = [[]]
    tokens_left = max_tokens
    for sentence in _SENTENCE_END.split(text):
        if len(groups[-1]) >= shortest:
            groups.append([])
        tokens = network.tokenizer.encode(sentence)[:tokens_left]
        groups[-1] += tokens
        tokens_left -= len(tokens)
        if not tokens_left:
            break
    distinct = dict.fromkeys(tuple(group) for group in groups if group)
    pieces = [piece for group in distinct for piece in network.cut(list(group), min(longest, network.config.window))]
    return Passages(windows, pieces, len(ids) > max_tokens)


def task_focused_key(state: TaskState, passages: Passages, keys: Tensor) -> Tensor:
    """One key from those of a text's windows and pieces, weighted by how near each is to the task's examples.

    In a plain mean, the one sentence that decides the label would count for almost nothing.
    """
    if len(keys) == 1:
        return keys[0]
    assert state.memory
    count = len(passages.windows)
    candidates = torch.cat([normalize(keys[:count].mean(0, keepdim=True)), keys[count:]])
    nearest = state.memory.read(TaskMetric.of(state.weights)(candidates), 1)
    return normalize((-nearest.squared_distances[:, 0] / (2 * _TEMPERATURE)).softmax(0) @ candidates, dim=0)
