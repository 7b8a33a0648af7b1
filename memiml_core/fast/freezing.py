"""Puts a trained network on its device, in the fastest form that agrees with plain fp32 on the CPU."""

import logging
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from memiml_core.dialogue.language_model import LanguageModel, Pass
from memiml_core.dialogue.transcript import VOICE
from memiml_core.errors import BackboneError
from memiml_core.fast.int8_encoder import Int8Encoder
from memiml_core.fast.layers import Form, Layers, full, half, watching
from memiml_core.keys import KeyNetwork

Precision = Literal["auto", "fp32"]

_TEXTS = ("The parcel came late, and the lid was cracked.", "Do you have any pets?", "i love it so much")
_TOLERANCES = {"int8": 0.15, "half": 0.02, "fp32": 0.005}
"""The distance by which a unit key, or a vector of the next token's probabilities, may move."""
_log = logging.getLogger("memiml")


def freeze_keys(network: KeyNetwork, device: torch.device, precision: Precision) -> str:
    """Returns the name of the form chosen."""
    inputs = [network.windows(text)[0] for text in _TEXTS]
    with watching(network.encoder) as seen:
        expected = network(inputs)
    layers = Layers(network.encoder, seen)
    if precision == "auto" and device.type == "cpu":
        try:
            network.exported = Int8Encoder(network)
        except Exception as error:  # The exporter and the runtime share no base error.
            _log.warning("This encoder has no int8 form (%s), so it runs in fp32.", type(error).__name__)
        else:
            alone = [network.states([tokens])[0] for tokens in inputs]
            if all(map(torch.equal, alone, network.states(inputs))) and _agrees(network(inputs), expected, "int8"):
                return "int8"
        network.exported, precision = None, "fp32"
        network.encoder.float()
    return _first_that_agrees(network, layers, lambda: network(inputs), expected, device, precision)


def freeze_language_model(model: LanguageModel, device: torch.device, precision: Precision) -> str:
    def probe() -> Tensor:
        """Takes both of decoding's paths: a prompt, then one token from the cache."""
        ids = [*model.scribe.tokens(_TEXTS[0]), VOICE]
        cache = model.new_cache(len(ids) + 1)
        first = model([Pass(ids, [len(ids) - 1], cache=cache)])
        second = model([Pass(ids[:1], [0], start=len(ids), cache=cache)])
        return torch.cat([output.logits for output in first + second]).softmax(1)

    with watching(model) as seen:
        expected = probe()
    for name, layer in list(model.named_modules()):
        if type(layer).__name__.endswith("RMSNorm") and hasattr(layer, "variance_epsilon"):
            model.set_submodule(name, fused := nn.RMSNorm(model.width, layer.variance_epsilon))
            fused.weight, fused.normalized_shape = layer.weight, tuple(layer.weight.shape)
    return _first_that_agrees(model, Layers(model, seen), probe, expected, device, precision)


def _first_that_agrees(
    module: nn.Module,
    layers: Layers,
    probe: Callable[[], Tensor],
    expected: Tensor,
    device: torch.device,
    precision: Precision,
) -> str:
    forms: dict[str, Form] = {"half": half, "fp32": full}
    if precision == "fp32" or (device.type == "cpu" and "fbgemm" not in torch.backends.quantized.supported_engines):
        del forms["half"]
    for name, form in forms.items():
        layers.freeze(lambda _, form=form: form, device)  # type: ignore[misc]
        module.to(device)
        if _agrees(probe(), expected, name):
            return name
    raise BackboneError(f"On {device} the model does not give the answers that it gives on the CPU. Use --device cpu.")


def _agrees(found: Tensor, expected: Tensor, form: str) -> bool:
    distance: float = (found.cpu() - expected).norm(dim=1).max().item()
    if not (agrees := distance <= _TOLERANCES[form]):
        _log.warning("The %s form differs from fp32 on the CPU by %.3g, so it is not used.", form, distance)
    return agrees
