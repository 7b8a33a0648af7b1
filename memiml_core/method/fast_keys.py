"""Freezes the key network for serving. On a CPU its encoder becomes an 8-bit graph, which is kept for the next start.

On a GPU it runs in half precision from end to end, on texts padded to a few lengths.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

from memiml_core.backbones.exported import int8
from memiml_core.backbones.exported.compiled import as_bytes, as_tensor, compiled, files_in
from memiml_core.backbones.fast_layers import Layers, Product, watching
from memiml_core.backbones.freezing import PROBE_TEXTS, Precision, agrees_with, first_that_agrees
from memiml_core.backbones.loading import download
from memiml_core.method.keys import EncoderShape, KeyNetwork, Tokens
from memiml_core.types.config import KeyConfig

_CALIBRATION = (
    "Great phone, but the battery died after two weeks and nobody answers my emails.",
    "How do I change the address on my account?",
    "I work as a nurse in Leeds. What about you?",
    "ok thanks!!",
    "The committee's 2019 report (page 14) found that prices rose by 3.5% in rural areas, while wages stayed flat.",
    "worst film i have ever seen , do not waste your money",
)
_SHORTEST_ROW, _TEACHING_TOKENS = 32, 4096
_log = logging.getLogger("memiml")


class _NoInt8FormError(Exception):
    pass


def load_keys(
    config: KeyConfig, weights: object, plain: Callable[[], KeyNetwork], device: torch.device, precision: Precision
) -> KeyNetwork:
    """The network that `plain` builds, frozen. `weights` identifies its trained weights.

    Once the graph is on disk, neither `plain` nor transformers is needed.
    """
    if precision == "auto" and device.type == "cpu":
        try:
            parts = compiled(("keys", config, weights), files_in(download(config.backbone)), lambda: _compile(plain()))
            network = KeyNetwork(config, EncoderShape(parts["words"].shape[1], int(parts["first_position"])))
            network.load_state_dict({name: parts[name] for name in network.state_dict()})
            if _use_graph(network.requires_grad_(False).eval(), parts):
                network.form = "int8"
                return network
        except _NoInt8FormError as error:
            _log.warning("This encoder has no int8 form (%s), so it runs in fp32.", error)
        precision = "fp32"
    network = plain()
    network.form = freeze_keys(network, device, precision)
    return network


def freeze_keys(network: KeyNetwork, device: torch.device, precision: Precision) -> str:
    """Freezes the encoder in the fastest precision that agrees with fp32. Returns "int8", "half" or "fp32"."""
    if device.type != "cpu":
        return freeze_for_gpu(network, device, precision)
    inputs, expected, layers = _probe(network)
    if precision == "auto":
        try:
            if _use_graph(network, _compile(network)):
                return "int8"
        except _NoInt8FormError as error:
            _log.warning("This encoder has no int8 form (%s), so it runs in fp32.", error)
        network.exported, precision = None, "fp32"
        network.encoder.float()
    return first_that_agrees(network, layers, lambda: network(inputs), expected, device, precision)


def freeze_for_gpu(network: KeyNetwork, device: torch.device, precision: Precision) -> str:
    """Any device can run this form, but only a GPU gains by it."""
    inputs, expected, layers = _probe(network)
    network.for_queries, form = partial(_in_rows, network, None), "fp32"

    def probe() -> Tensor:
        return torch.stack(network.rows(inputs))

    if precision == "auto":
        layers.freeze(lambda _: _half_throughout, device)
        exact = {name: weight.clone() for name, weight in network.encoder.state_dict().items()}
        network.to(device).encoder.half()
        if agrees_with(probe(), expected, "half"):
            form = "half"
        else:
            network.encoder.float().load_state_dict(exact)
    if form == "fp32":
        first_that_agrees(network, layers, probe, expected, device, "fp32")
    # A device picks its kernels by the shapes. In passes of one shape, a text's states should not vary with its place.
    fixed, crowd = partial(_in_rows, network, _TEACHING_TOKENS), inputs * (_TEACHING_TOKENS // _SHORTEST_ROW)
    alone = [fixed([tokens])[0] for tokens in inputs] * (_TEACHING_TOKENS // _SHORTEST_ROW)
    if torch.equal(torch.cat(alone), torch.cat(fixed(crowd))):
        network.exported = fixed
    else:
        _log.warning("On %s a text's states vary with its batch, so examples are encoded one at a time.", device)
    return form


def _probe(network: KeyNetwork) -> tuple[list[Tokens], Tensor, Layers]:
    inputs = _first_windows(network, PROBE_TEXTS)
    with watching(network.encoder) as layer_inputs:
        expected = network(inputs)
    return inputs, expected, Layers(network.encoder, layer_inputs)


def _half_throughout(weight: Tensor, bias: Tensor | None) -> Product:
    return partial(linear, weight=weight.half(), bias=None if bias is None else bias.half())


class _Rows(NamedTuple):
    """Texts padded to one length, one after another."""

    is_token: Tensor
    """[texts, 1, 1, length]"""

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        q, k, v = (states.unflatten(0, (len(self.is_token), -1)).transpose(1, 2) for states in (query, key, value))
        return scaled_dot_product_attention(q, k, v, self.is_token, scale=scale).transpose(1, 2).flatten(0, 1)


@torch.no_grad()
def _in_rows(network: KeyNetwork, tokens_per_pass: int | None, inputs: Sequence[Tokens]) -> list[Tensor]:
    """The inputs' states, from a pass for each power of two in length, or from passes of exactly so many tokens."""
    by_length, states, device = defaultdict(list), dict[int, Tensor](), network.centre.device
    for number, tokens in enumerate(inputs):
        by_length[max(_SHORTEST_ROW, 1 << (len(tokens) - 1).bit_length())].append(number)
    for length, numbers in by_length.items():
        rows = max(1, tokens_per_pass // length) if tokens_per_pass else len(numbers)
        for part in (numbers[start : start + rows] for start in range(0, len(numbers), rows)):
            lengths = np.array([len(inputs[number]) for number in part] + [1] * (rows - len(part)))
            is_token = np.arange(length) < lengths[:, None]
            ids = np.zeros((rows, length), np.int64)
            ids[: len(part)][is_token[: len(part)]] = [token for number in part for token in inputs[number]]
            positions = np.arange(length) * is_token + network.first_position
            given = torch.from_numpy(np.stack([ids, positions, is_token])).to(device)
            layout = _Rows(given[2].bool()[:, None, None])
            output = network.encoder(given[0].view(1, -1), position_ids=given[1].view(1, -1), layout=layout)[0]
            padded = output.float().view(rows, length, -1)
            states |= {number: padded[row, : len(inputs[number])] for row, number in enumerate(part)}
    return [states[number] for number in range(len(inputs))]


def _compile(network: KeyNetwork) -> dict[str, Tensor]:
    """All that serving needs of the network. Its encoder cannot run afterwards: see `int8.trace`."""
    parts = {name: weight for name, weight in network.state_dict().items() if not name.startswith("encoder.")}
    parts["expected"] = network(_first_windows(network, PROBE_TEXTS))
    try:
        graph = int8.trace(network.encoder, network.first_position, _first_windows(network, _CALIBRATION))
    except Exception as error:  # The exporter's errors share no base.
        raise _NoInt8FormError(type(error).__name__) from error
    words, first_position = network.encoder.get_input_embeddings().weight, torch.tensor(network.first_position)
    return parts | {"graph": as_tensor(graph), "words": words, "first_position": first_position}


def _use_graph(network: KeyNetwork, parts: Mapping[str, Tensor]) -> bool:
    """Whether, on this processor, the graph agrees with fp32 and gives a text the same states in any batch."""
    inputs = _first_windows(network, PROBE_TEXTS)
    try:
        network.exported = int8.Encoder(as_bytes(parts["graph"]), parts["words"], network.first_position)
        alone, together = [network.states([tokens])[0] for tokens in inputs], network.states(inputs)
    except Exception as error:  # Nor do the runtime's.
        raise _NoInt8FormError(type(error).__name__) from error
    return all(map(torch.equal, alone, together)) and agrees_with(network.pool(together), parts["expected"], "int8")


def _first_windows(network: KeyNetwork, texts: tuple[str, ...]) -> list[Tokens]:
    return [network.windows(text)[0] for text in texts]
