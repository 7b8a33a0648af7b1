"""Traces a torch module into an ONNX Runtime graph, which runs with no Python between its operations."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn

NEWER = "memiml.newer"
"""The domain under which to trace a standard operator that is newer than the exporter."""
_TRACED_OPSET, _OPSET = 20, 23


class Traceable(nn.Module):
    """A function of tensors. `owner` holds the weights that it uses."""

    def __init__(self, owner: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self._function = owner, function

    def forward(self, *inputs: Tensor) -> Any:
        return self._function(*inputs)


def export(module: Traceable, example: Mapping[str, Tensor], varying: Mapping[str, Mapping[int, str]]) -> bytes:
    """`varying` names each input's axes whose length may differ from the example's."""
    import onnx  # A start that finds its graphs on disk need not wait for it.

    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(example.values()),
            graph,  # type: ignore[arg-type]
            dynamo=False,  # The newer exporter would add many seconds to each start.
            opset_version=_TRACED_OPSET,
            input_names=list(example),
            dynamic_axes=varying,
        )
    model = onnx.load_from_string(graph.getvalue())
    if newer := [node for node in model.graph.node if node.domain == NEWER]:
        for node in newer:
            node.domain = ""
        next(opset for opset in model.opset_import if not opset.domain).version = _OPSET
    serialised: bytes = model.SerializeToString()
    return serialised


def session(graph: bytes, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()  # In case a program imported onnxruntime before `memiml_core`.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.enable_mem_pattern = False  # It would keep a plan for every batch shape.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Between runs, torch needs the cores.
    if not torch.cpu._is_vnni_supported():  # Without it, the quickest 8-bit kernels can overflow.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
