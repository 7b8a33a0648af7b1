"""An encoder as an ONNX Runtime graph with 8-bit products.

ONNX Runtime's own quantiser scales a whole batch at once, so a text's key would depend on the rest of its batch.
Here each token is scaled separately, and a text's padding depends only on its length. Its states are therefore
bit-identical in any batch.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from memiml_core.backbones.exported.graphs import NEWER, Traceable, export, session
from memiml_core.backbones.fast_layers import Layers, LinearFactory, Product, watching
from memiml_core.backbones.packing import Span, packed

Tokens = list[int]

_MIN_TOKENS_PER_CORE, _MOST_TOKENS_PER_RUN = 32, 256
"""A larger run's activations would not fit in a core's cache."""
_INPUTS = {
    "words": {1: "T"},
    "positions": {1: "T"},
    "zero_points": {0: "T"},
    "grid": {0: "B", 1: "L"},
    "mask": {0: "B", 2: "L", 3: "L"},
    "cells": {0: "T"},
}


def trace(encoder: Any, first_position: int, typical: Sequence[Tokens]) -> bytes:
    """The graph, calibrated on some `typical` inputs.

    It replaces the encoder's LoRA layers with ones that can only be traced, and compute nothing. To run that encoder in
    torch again, call `freeze` on a `Layers` that was made before this.
    """
    cpu, traced = torch.device("cpu"), dict[str, Tensor]()
    # In double precision, every machine finds the same scales and so rounds the weights alike.
    encoder.double()
    with watching(encoder) as layer_inputs:
        spans = [Span(len(tokens), first_position) for tokens in typical]
        encoder(input_ids=torch.tensor([[token for tokens in typical for token in tokens]]), **packed(spans, cpu))
    Layers(encoder, layer_inputs).freeze(lambda name: _int8(layer_inputs[name][0], traced), cpu)
    encoder.float()

    def encode(words: Tensor, positions: Tensor, zero_points: Tensor, *grid: Tensor) -> Tensor:
        traced["zero_points"] = zero_points
        states: Tensor = encoder(inputs_embeds=words, position_ids=positions, layout=_PaddedLayout(*grid))[0]
        return states

    words = encoder.get_input_embeddings().weight.detach().numpy()
    example = _feed(words, first_position, sorted(typical, key=len, reverse=True)[:2])
    return export(Traceable(encoder, encode), {name: torch.from_numpy(x) for name, x in example.items()}, _INPUTS)


class Encoder:
    def __init__(self, graph: bytes, words: Tensor, first_position: int) -> None:
        """`words` is the table of the tokens' embeddings."""
        self._feed = partial(_feed, words.detach().numpy(), first_position)
        # A single batch runs with each operation split across all cores. Several run faster on one core each.
        self._cores = torch.get_num_threads()
        self._workers = ThreadPoolExecutor(self._cores, "encoder")
        one_core = self._workers.submit(session, graph, 1)
        self._all_cores_session = session(graph, self._cores) if self._cores > 1 else one_core.result()
        self._one_core_session = one_core.result()

    def __call__(self, inputs: Sequence[Tokens]) -> list[Tensor]:
        order = sorted(range(len(inputs)), key=lambda number: -len(inputs[number]))
        enough = min(max(_MIN_TOKENS_PER_CORE, sum(map(len, inputs)) / self._cores), _MOST_TOKENS_PER_RUN)
        parts: list[list[Tokens]] = []
        for tokens in (inputs[number] for number in order):
            if (
                not parts
                or _padded_length(parts[-1][0]) != _padded_length(tokens)
                or sum(map(len, parts[-1])) >= enough
            ):
                parts.append([])
            parts[-1].append(tokens)
        if len(parts) == 1 or self._cores == 1:
            outputs = [self._all_cores_session.run(None, self._feed(part)) for part in parts]
        else:
            outputs = list(self._workers.map(partial(self._one_core_session.run, None), map(self._feed, parts)))
        pieces = [
            piece
            for (states,), part in zip(outputs, parts, strict=True)
            for piece in torch.from_numpy(states[0]).split_with_sizes(list(map(len, part)))
        ]
        by_input = dict(zip(order, pieces, strict=True))
        return [by_input[number] for number in range(len(inputs))]


def _feed(words: NDArray[np.float32], first_position: int, inputs: Sequence[Tokens]) -> dict[str, Any]:
    """The graph's inputs. The longest text comes first."""
    width = _padded_length(inputs[0])
    filled = np.arange(width) < np.array([[len(tokens)] for tokens in inputs])
    cells = np.flatnonzero(filled)
    return {
        "words": words[[token for tokens in inputs for token in tokens]][None],
        "positions": (cells % width + first_position)[None],
        "zero_points": np.full(len(cells), 128, np.uint8),
        "grid": filled.cumsum().reshape(filled.shape) - 1,
        "mask": np.where(filled, np.float32(0), np.float32(-1e30))[:, None, None].repeat(width, 2),
        "cells": cells,
    }


def _padded_length(tokens: Tokens) -> int:
    return -(-len(tokens) // 16) * 16


def _int8(layer_inputs: Tensor, traced: dict[str, Tensor]) -> LinearFactory:
    """Makes int8 layers, calibrated on typical inputs. While they are traced, `traced` holds the graph's zero points.

    Centring the inputs, and moving part of each channel's range into the weights as SmoothQuant does, halves the error.
    """
    centre = layer_inputs.mean(0).half().double()
    ranges = (layer_inputs - centre).abs().amax(0)
    smoothing = ranges.clamp(min=max(ranges.median().item(), 1e-3)).sqrt().half().double()

    def make_layer(weight: Tensor, bias: Tensor | None) -> Product:
        offset = (weight @ centre + (0 if bias is None else bias)).float()
        scales = ((weight * smoothing).abs().amax(1) / 127).clamp(min=1e-12)
        rounded = (weight * smoothing / scales[:, None]).round().to(torch.int8).T.contiguous()
        shift, shrink, column_scales = centre.float(), (1 / smoothing).float(), scales.float()

        def product(inputs: Tensor) -> Tensor:
            inputs = (inputs - shift) * shrink
            steps = inputs.abs().amax(-1, keepdim=True) * (1 / 127)
            given = inputs, steps.reshape(-1), traced["zero_points"], rounded, column_scales
            outputs: Tensor = _IntegerProduct.apply(*given)  # type: ignore[no-untyped-call]
            return outputs * steps + offset

        return product

    return make_layer


class _IntegerProduct(torch.autograd.Function):
    """Inputs rounded to a whole number of each token's `steps`, times 8-bit weights with a scale for each column."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, steps: Tensor, zeros: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
        return inputs.new_zeros(*inputs.shape[:-1], len(scales))  # Tracing needs only the shape.

    @staticmethod
    def symbolic(graph: Any, inputs: Any, steps: Any, zeros: Any, weight: Any, scales: Any) -> Any:
        constants = torch.tensor(1.0), torch.tensor(128, dtype=torch.uint8)
        one, zero = (graph.op("Constant", value_t=constant) for constant in constants)
        rounded = graph.op("QuantizeLinear", inputs, steps, zeros, axis_i=1)
        outputs = graph.op("com.microsoft::MatMulIntegerToFloat", rounded, weight, one, scales, zero)
        return outputs.setType(inputs.type().with_sizes([1, None, scales.type().sizes()[0]]))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, heads: int, scale: float) -> Tensor:
        return q.clone()

    @staticmethod
    def symbolic(graph: Any, q: Any, k: Any, v: Any, mask: Any, heads: int, scale: float) -> Any:
        shape = {"q_num_heads_i": heads, "kv_num_heads_i": heads, "scale_f": scale}
        return graph.op(f"{NEWER}::Attention", q, k, v, mask, **shape).setType(q.type())


class _PaddedLayout:
    """Pads the packed tokens to [texts, length] for attention, and packs the result again.

    `grid` holds the packed index of each padded position, and `cells` the padded position of each packed token.
    """

    def __init__(self, grid: Tensor, mask: Tensor, cells: Tensor) -> None:
        self._grid, self._mask, self._cells = grid, mask, cells

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        heads, size = int(query.shape[1]), int(query.shape[2])
        q, k, v = (states.reshape(-1, heads * size)[self._grid] for states in (query, key, value))
        outputs: Tensor = _Attention.apply(q, k, v, self._mask, heads, scale)  # type: ignore[no-untyped-call]
        return outputs.reshape(-1, heads, size)[self._cells]
