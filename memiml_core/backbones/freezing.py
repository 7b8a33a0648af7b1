"""Puts a trained network on its device, in the fastest precision that agrees with plain fp32 on the CPU."""

import logging
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from memiml_core.backbones.fast_layers import Layers, LinearFactory, full, half
from memiml_core.types.errors import BackboneError

Precision = Literal["auto", "fp32"]

PROBE_TEXTS = ("The parcel came late, and the lid was cracked.", "Do you have any pets?", "i love it so much")
_TOLERANCES = {"int8": 0.15, "half": 0.02, "fp32": 0.005}
"""The distance by which a unit key, or a vector of the next token's probabilities, may move."""
_log = logging.getLogger("memiml")


def first_that_agrees(
    module: nn.Module,
    layers: Layers,
    probe: Callable[[], Tensor],
    expected: Tensor,
    device: torch.device,
    precision: Precision,
) -> str:
    """Freezes `layers` in half precision if `probe()` then gives `expected`, or else in fp32. Returns which."""
    factories: dict[str, LinearFactory] = {"half": half, "fp32": full}
    if precision == "fp32" or (device.type == "cpu" and not has_packed_products()):
        del factories["half"]
    for name, factory in factories.items():
        layers.freeze(lambda _, factory=factory: factory, device)  # type: ignore[misc]
        module.to(device)
        if agrees_with(probe(), expected, name):
            return name
    raise BackboneError(f"On {device} the model does not give the answers that it gives on the CPU. Use --device cpu.")


def has_packed_products() -> bool:
    """Whether torch has its CPU kernels for weights of 8 and 16 bits, which are for x86 alone."""
    return "fbgemm" in torch.backends.quantized.supported_engines


def agrees_with(found: Tensor, expected: Tensor, form: str) -> bool:
    distance: float = (found.cpu() - expected).norm(dim=1).max().item()
    if not (agrees := distance <= _TOLERANCES[form]):
        _log.warning("The %s form differs from fp32 on the CPU by %.3g, so it is not used.", form, distance)
    return agrees
