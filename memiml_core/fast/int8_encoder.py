"""The key network's encoder as an ONNX Runtime graph with 8-bit products.

ONNX Runtime's own quantiser scales a whole batch at once, so one text's key would move with its batch mates.
Here every token has its own scale, and a text is padded by its own length alone: its states do not change by a bit.
"""

import io
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from memiml_core.fast.layers import Form, Layers, Product, watching
from memiml_core.keys import KeyNetwork, Tokens

_CALIBRATION = (
    "Great phone, but the battery died after two weeks and nobody answers my emails.",
    "How do I change the address on my account?",
    "I work as a nurse in Leeds. What about you?",
    "ok thanks!!",
    "The committee's 2019 report (page 14) found that prices rose by 3.5% in rural areas, while wages stayed flat.",
    "worst film i have ever seen , do not waste your money",
)
_INPUTS = {"words": {1: "T"}, "positions": {1: "T"}, "grid": {0: "B", 1: "L"}, "lengths": {0: "B"}, "cells": {0: "T"}}


class Int8Encoder:
    def __init__(self, network: KeyNetwork) -> None:
        """Leaves the network's own encoder fit only to be frozen in another form."""
        self._first = network.first_position
        # In double precision, every machine finds the same scales and so rounds the weights alike.
        network.encoder.double()
        with watching(network.encoder) as seen:
            network.states([network.windows(text)[0] for text in _CALIBRATION])
        Layers(network.encoder, seen).freeze(lambda name: _int8(seen[name][0]), torch.device("cpu"))
        network.encoder.float()
        self._words = network.encoder.get_input_embeddings().weight
        graph, example = io.BytesIO(), self._feed([network.windows(text)[0] for text in _CALIBRATION[1:3]], 64)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _Traced(network.encoder).eval(),
                tuple(map(torch.from_numpy, example.values())),
                graph,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=20,
                input_names=list(_INPUTS),
                dynamic_axes=_INPUTS,
                custom_opsets={"com.microsoft": 1},
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        options.enable_mem_pattern = False  # It would keep a plan for every batch shape.
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Between runs, torch needs the cores.
        if not torch.cpu._is_vnni_supported():  # Without it, the quickest kernels can overflow.
            options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(graph.getvalue(), options, ["CPUExecutionProvider"])

    def __call__(self, inputs: Sequence[Tokens]) -> list[Tensor]:
        by_width = defaultdict(list)
        for number, tokens in enumerate(inputs):
            by_width[-(-len(tokens) // 16) * 16].append(number)
        states: dict[int, Tensor] = {}
        for width, numbers in by_width.items():
            (packed,) = self._session.run(None, self._feed([inputs[number] for number in numbers], width))
            pieces = torch.from_numpy(packed[0]).split_with_sizes([len(inputs[number]) for number in numbers])
            states.update(zip(numbers, pieces, strict=True))
        return [states[number] for number in range(len(inputs))]

    def _feed(self, inputs: Sequence[Tokens], width: int) -> dict[str, Any]:
        lengths = np.array([len(tokens) for tokens in inputs], dtype=np.int32)
        filled = np.arange(width) < lengths[:, None]
        cells = np.flatnonzero(filled)
        return {
            "words": self._words.detach().numpy()[[token for tokens in inputs for token in tokens]][None],
            "positions": (cells % width + self._first)[None],
            "grid": filled.cumsum().reshape(filled.shape) - 1,
            "lengths": lengths,
            "cells": cells,
        }


def _int8(seen: Tensor) -> Form:
    """`seen` are typical inputs. Centring them, and moving half of each channel's range into the weights as
    SmoothQuant does, halves the error."""
    centre = seen.mean(0).half().double()
    ranges = (seen - centre).abs().amax(0)
    spread = ranges.clamp(min=max(ranges.median().item(), 1e-3)).sqrt().half().double()

    def form(weight: Tensor, bias: Tensor | None) -> Product:
        offset = (weight @ centre + (0 if bias is None else bias)).float()
        scales = ((weight * spread).abs().amax(1) / 127).clamp(min=1e-12)
        rounded = (weight * spread / scales[:, None]).round().to(torch.int8).T.contiguous()
        constants = centre.float(), (1 / spread).float(), scales.float()

        def product(inputs: Tensor) -> Tensor:
            smoothed = (inputs - constants[0]) * constants[1]
            steps = smoothed.abs().amax(-1, keepdim=True) / 127
            outputs: Tensor = _IntegerProduct.apply(smoothed, steps, rounded, constants[2])  # type: ignore[no-untyped-call]
            return outputs * steps + offset

        return product

    return form


class _IntegerProduct(torch.autograd.Function):
    """Inputs rounded to whole `steps`, one for each row, times 8-bit weights with a scale for each column."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, steps: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
        return inputs.new_zeros(*inputs.shape[:-1], len(scales))  # Tracing needs only the shape.

    @staticmethod
    def symbolic(graph: Any, inputs: Any, steps: Any, weight: Any, scales: Any) -> Any:
        constants = torch.tensor(1.0), torch.tensor(128, dtype=torch.uint8)
        step, zero = (graph.op("Constant", value_t=constant) for constant in constants)
        rounded = graph.op("QuantizeLinear", graph.op("Div", inputs, steps), step, zero)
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


class _Grid:
    """A layout that pads for attention alone. `grid` is each cell's token, and `cells` each token's cell."""

    def __init__(self, grid: Tensor, lengths: Tensor, cells: Tensor) -> None:
        self._grid, self._lengths, self._cells = grid, lengths, cells

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        heads, size = int(query.shape[1]), int(query.shape[2])
        q, k, v = (states.reshape(-1, heads * size)[self._grid] for states in (query, key, value))
        outputs: Tensor = _Attention.apply(q, k, v, self._lengths, heads, scale)  # type: ignore[no-untyped-call]
        return outputs.reshape(-1, heads, size)[self._cells]


class _Traced(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, words: Tensor, positions: Tensor, *grid: Tensor) -> Tensor:
        states: Tensor = self.encoder(inputs_embeds=words, position_ids=positions, layout=_Grid(*grid))[0]
        return states
