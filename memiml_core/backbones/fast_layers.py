"""Swaps a backbone's layers for frozen ones: LoRA merged, layers of one input fused, weights prepacked."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from memiml_core.backbones.lora import LoraLinear

Product = Callable[[Tensor], Tensor]
"""A linear layer's forward pass."""
LinearFactory = Callable[[Tensor, Tensor | None], Product]
"""Makes a `Product` from a weight and a bias."""


def full(weight: Tensor, bias: Tensor | None) -> Product:
    weight = weight.float()
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return lambda inputs: linear(inputs, weight, bias)
    prepacked, product = torch.ops.mkldnn._reorder_linear_weight(weight), torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs: product(inputs, prepacked, bias, "none", [], "")


def half(weight: Tensor, bias: Tensor | None) -> Product:
    """16-bit weights, since memory bandwidth limits decoding. A CPU still computes in 32 bits."""
    if weight.is_cpu:
        prepacked = torch.ops.quantized.linear_prepack_fp16(weight.float(), bias)
        product = torch.ops.quantized.linear_dynamic_fp16.default
        return lambda inputs: product(inputs, prepacked)
    weight, bias = weight.half(), None if bias is None else bias.half()
    return lambda inputs: linear(inputs.half(), weight, bias).to(inputs.dtype)


def int8(typical_inputs: Tensor) -> LinearFactory:
    """8-bit weights and inputs, for a CPU. Each row has a scale of its own, so its batch does not change its result.

    A few channels are far larger than the rest. As in SmoothQuant, part of their size moves into the weights. As
    in QuaRot, a Hadamard rotation spreads what is left over 64 channels, and the weights are rotated to match.
    """
    sizes = typical_inputs.double().square().mean(0).sqrt()
    smoothing = sizes.clamp(min=max(sizes.median().item(), 1e-3)).sqrt().bfloat16().float()
    signs = torch.ones(1, 1)
    while len(signs) < math.gcd(64, len(smoothing)):
        signs = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), signs)
    add_up = half(signs, None)  # Unlike a plain product, it adds in one order however many rows there are.
    levels = 127 if torch.cpu._is_vnni_supported() else 63  # Without VNNI, sums of 8-bit products can overflow.

    def rotated(rows: Tensor) -> Tensor:
        return add_up(rows.view(-1, len(signs))).view(rows.shape)

    def make_layer(weight: Tensor, bias: Tensor | None) -> Product:
        weight = rotated(weight.float() * smoothing / len(signs))
        scales = weight.abs().amax(1).clamp(min=1e-12).double() / 127
        with warnings.catch_warnings(action="ignore"):  # torch means to move its quantised tensors to torchao.
            rounded = torch.quantize_per_channel(weight, scales, scales.new_zeros(len(scales)).long(), 0, torch.qint8)
        prepacked = torch.ops.quantized.linear_prepack(rounded, None)
        multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

        def product(inputs: Tensor) -> Tensor:
            inputs = rotated(inputs / smoothing)
            peaks = inputs.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
            outputs: Tensor = multiply(inputs.div_(peaks), 1 / levels, levels + 1, prepacked).mul_(peaks)
            return outputs if bias is None else outputs.add_(bias)

        return product

    return make_layer


class _FusedLayers:
    """Layers that read one input, such as attention's three projections, as a single product."""

    def __init__(self, product: Product, sizes: list[int]) -> None:
        self._product, self._sizes = product, sizes
        self._last: tuple[Tensor, Sequence[Tensor]] | None = None

    def output(self, number: int, inputs: Tensor) -> Tensor:
        if len(self._sizes) == 1:
            return self._product(inputs)
        # Another thread may have replaced the entry, which costs only a second product.
        if (last := self._last) is None or last[0] is not inputs:
            last = inputs, self._product(inputs).split_with_sizes(self._sizes, -1)
        self._last = last if number + 1 < len(self._sizes) else None
        return last[1][number]


class _Frozen(nn.Module):
    weight = None
    """T5's feed-forward block reads this attribute of its layers."""

    def __init__(self, fused: _FusedLayers, number: int) -> None:
        super().__init__()
        self._fused, self._number = fused, number

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._fused.output(self._number, inputs)


@contextmanager
def watching(module: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Records the last input of each LoRA layer, in the order of their calls."""
    inputs: dict[str, Tensor] = {}
    hooks = [
        layer.register_forward_pre_hook(lambda _, given, name=name: inputs.__setitem__(name, given[0]))
        for name, layer in module.named_modules()
        if isinstance(layer, LoraLinear)
    ]
    try:
        yield inputs
    finally:
        for hook in hooks:
            hook.remove()


class Layers:
    """A module's LoRA layers, grouped where `watching` recorded the same input for them.

    It keeps the original layers, so `freeze` can be called again with another precision.
    """

    def __init__(self, module: nn.Module, inputs: dict[str, Tensor]) -> None:
        self._module = module
        self._layers = {name: layer for name, layer in module.named_modules() if isinstance(layer, LoraLinear)}
        groups = defaultdict(list)
        for name in inputs:
            groups[id(inputs[name]), name.rpartition(".")[0], self._layers[name].base.bias is None].append(name)
        self._groups = list(groups.values())

    def freeze(self, factory_for: Callable[[str], LinearFactory], device: torch.device) -> None:
        """Replaces each group with one fused layer. `factory_for` is given the name of the group's first layer."""
        for names in self._groups:
            layers = [self._layers[name] for name in names]
            weight = torch.cat([layer.merged_weight() for layer in layers]).to(device)
            biases: list[Tensor] = [layer.base.bias for layer in layers if layer.base.bias is not None]
            product = factory_for(names[0])(weight, torch.cat(biases).float().to(device) if biases else None)
            fused = _FusedLayers(product, [len(layer.up) for layer in layers])
            for number, name in enumerate(names):
                self._module.set_submodule(name, _Frozen(fused, number))
