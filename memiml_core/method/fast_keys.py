"""The key network's encoder as an ONNX Runtime graph with 8-bit products.

ONNX Runtime's own quantiser scales a whole batch at once, so a text's key would depend on the rest of its batch.
Here each token is scaled separately, and a text's padding depends only on its length. Its states are therefore
bit-identical in any batch.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from memiml_core.backbones.fast_layers import Layers, LinearFactory, Product, watching
from memiml_core.backbones.freezing import PROBE_TEXTS, Precision, agrees_with, first_that_agrees
from memiml_core.backbones.graphs import Traceable, export, session
from memiml_core.method.keys import KeyNetwork, Tokens

_log = logging.getLogger("memiml")
_CALIBRATION = (
    "Great phone, but the battery died after two weeks and nobody answers my emails.",
    "How do I change the address on my account?",
    "I work as a nurse in Leeds. What about you?",
    "ok thanks!!",
    "The committee's 2019 report (page 14) found that prices rose by 3.5% in rural areas, while wages stayed flat.",
    "worst film i have ever seen , do not waste your money",
)
_MIN_TOKENS_PER_CORE = 32
_INPUTS = {"words": {1: "T"}, "positions": {1: "T"}, "grid": {0: "B", 1: "L"}, "lengths": {0: "B"}, "cells": {0: "T"}}


class Int8Encoder:
    def __init__(self, network: KeyNetwork) -> None:
        """Replaces the LoRA layers of `network.encoder` with ones that can only be traced, and compute nothing.

        To run that encoder in torch again, call `freeze` on a `Layers` that was made before this.
        """
        self._first_position = network.first_position
        # In double precision, every machine finds the same scales and so rounds the weights alike.
        network.encoder.double()
        with watching(network.encoder) as layer_inputs:
            network.states([network.windows(text)[0] for text in _CALIBRATION])
        Layers(network.encoder, layer_inputs).freeze(lambda name: _int8(layer_inputs[name][0]), torch.device("cpu"))
        network.encoder.float()
        self._words = network.encoder.get_input_embeddings().weight
        example = self._feed([network.windows(text)[0] for text in _CALIBRATION[1:3]], 64)

        def encode(words: Tensor, positions: Tensor, *grid: Tensor) -> Tensor:
            states: Tensor = network.encoder(inputs_embeds=words, position_ids=positions, layout=_PaddedLayout(*grid))[
                0
            ]
            return states

        graph = export(
            Traceable(network.encoder, encode), {n: torch.from_numpy(x) for n, x in example.items()}, _INPUTS
        )
        # A single batch runs with each operation split across all cores. Several run faster on one core each.
        self._cores = torch.get_num_threads()
        self._all_cores_session = session(graph, self._cores)
        self._one_core_session = session(graph, 1) if self._cores > 1 else self._all_cores_session
        self._workers = ThreadPoolExecutor(self._cores, "encoder")

    def __call__(self, inputs: Sequence[Tokens]) -> list[Tensor]:
        order = sorted(range(len(inputs)), key=lambda number: -len(inputs[number]))
        tokens_per_core = max(_MIN_TOKENS_PER_CORE, sum(map(len, inputs)) / self._cores)
        parts: list[list[Tokens]] = []
        for tokens in (inputs[number] for number in order):
            if (
                not parts
                or _padded_length(parts[-1][0]) != _padded_length(tokens)
                or sum(map(len, parts[-1])) >= tokens_per_core
            ):
                parts.append([])
            parts[-1].append(tokens)
        feeds = [self._feed(part, _padded_length(part[0])) for part in parts]
        if len(feeds) == 1 or self._cores == 1:
            outputs = [self._all_cores_session.run(None, feed) for feed in feeds]
        else:
            outputs = list(self._workers.map(partial(self._one_core_session.run, None), feeds))
        pieces = [
            piece
            for (packed,), part in zip(outputs, parts, strict=True)
            for piece in torch.from_numpy(packed[0]).split_with_sizes(list(map(len, part)))
        ]
        by_input = dict(zip(order, pieces, strict=True))
        return [by_input[number] for number in range(len(inputs))]

    def _feed(self, inputs: Sequence[Tokens], width: int) -> dict[str, Any]:
        lengths = np.array([len(tokens) for tokens in inputs], dtype=np.int32)
        filled = np.arange(width) < lengths[:, None]
        cells = np.flatnonzero(filled)
        return {
            "words": self._words.detach().numpy()[[token for tokens in inputs for token in tokens]][None],
            "positions": (cells % width + self._first_position)[None],
            "grid": filled.cumsum().reshape(filled.shape) - 1,
            "lengths": lengths,
            "cells": cells,
        }


def _padded_length(tokens: Tokens) -> int:
    return -(-len(tokens) // 16) * 16


def _int8(layer_inputs: Tensor) -> LinearFactory:
    """Makes int8 layers, calibrated on typical inputs.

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
            peaks = inputs.abs().amax(-1, keepdim=True)
            outputs: Tensor = _IntegerProduct.apply(inputs / peaks, rounded, column_scales)  # type: ignore[no-untyped-call]
            return outputs * peaks + offset

        return product

    return make_layer


class _IntegerProduct(torch.autograd.Function):
    """Inputs between -1 and 1, times 8-bit weights with a scale for each column."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
        return inputs.new_zeros(*inputs.shape[:-1], len(scales))  # Tracing needs only the shape.

    @staticmethod
    def symbolic(graph: Any, inputs: Any, weight: Any, scales: Any) -> Any:
        constants = torch.tensor(1 / 127), torch.tensor(128, dtype=torch.uint8)
        step, zero = (graph.op("Constant", value_t=constant) for constant in constants)
        rounded = graph.op("QuantizeLinear", inputs, step, zero)
        outputs = graph.op("com.microsoft::MatMulIntegerToFloat", rounded, weight, step, scales, zero)
        return outputs.setType(inputs.type().with_sizes([1, None, scales.type().sizes()[0]]))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor, heads: int, scale: float) -> Tensor:
        return q.clone()

    @staticmethod
    def symbolic(graph: Any, q: Any, k: Any, v: Any, lengths: Any, heads: int, scale: float) -> Any:
        no_bias = graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())
        name = "com.microsoft::MultiHeadAttention"
        return graph.op(name, q, k, v, no_bias, lengths, num_heads_i=heads, scale_f=scale).setType(q.type())


class _PaddedLayout:
    """Pads the packed tokens to [texts, length] for attention, and packs the result again.

    `grid` holds the packed index of each padded position, and `cells` the padded position of each packed token.
    """

    def __init__(self, grid: Tensor, lengths: Tensor, cells: Tensor) -> None:
        self._grid, self._lengths, self._cells = grid, lengths, cells

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        heads, size = int(query.shape[1]), int(query.shape[2])
        q, k, v = (states.reshape(-1, heads * size)[self._grid] for states in (query, key, value))
        outputs: Tensor = _Attention.apply(q, k, v, self._lengths, heads, scale)  # type: ignore[no-untyped-call]
        return outputs.reshape(-1, heads, size)[self._cells]


def freeze_keys(network: KeyNetwork, device: torch.device, precision: Precision) -> str:
    """Freezes the encoder in the fastest precision that agrees with fp32. Returns "int8", "half" or "fp32"."""
    inputs = [network.windows(text)[0] for text in PROBE_TEXTS]
    with watching(network.encoder) as layer_inputs:
        expected = network(inputs)
    layers = Layers(network.encoder, layer_inputs)
    if precision == "auto" and device.type == "cpu":
        try:
            network.exported = Int8Encoder(network)
        except Exception as error:  # The exporter and the runtime share no base error.
            _log.warning("This encoder has no int8 form (%s), so it runs in fp32.", type(error).__name__)
        else:
            alone = [network.states([tokens])[0] for tokens in inputs]
            if all(map(torch.equal, alone, network.states(inputs))) and agrees_with(network(inputs), expected, "int8"):
                return "int8"
        network.exported, precision = None, "fp32"
        network.encoder.float()
    return first_that_agrees(network, layers, lambda: network(inputs), expected, device, precision)
