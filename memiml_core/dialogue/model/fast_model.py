"""The language model's fast forms: LoRA merged, norms fused, and weights of 8 or 16 bits."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from memiml_core.backbones.fast_layers import Layers, half, int8, watching
from memiml_core.backbones.freezing import Precision, agrees_with, first_that_agrees, has_packed_products
from memiml_core.backbones.lora import LoraLinear
from memiml_core.dialogue.model.language_model import LanguageModel, Output, Pass, concatenated

TYPICAL_PROMPT = """Earlier:
Fact: I work as a nurse in Leeds.

A: Where is order [number]? It's been 12 days!
B: Sorry [name], it left on Friday. Track it at https://shop.example/track

A: u coming tonight
B: lol yeah 😂 gimme 10

Now:
A: My car broke down. What do you do?
B: Oh no, are you okay? I'm a nurse, so I'm no help with engines."""


def freeze_language_model(
    model: LanguageModel, typical: Pass, device: torch.device, precision: Precision, allow_low_bits: bool = True
) -> str:
    """Returns the name of the form chosen. `typical` calibrates and checks it, and must end with an output.

    Without `allow_low_bits`, the states between layers keep 32 bits.
    """

    def probe(*batch_mates: Pass) -> Tensor:
        """Takes both of decoding's paths: a prompt, then one token from the cache."""
        ids, outputs, cache = typical.ids, typical.outputs, model.new_cache(len(typical.ids))
        first = model([Pass(ids[:-1], outputs[:-1], cache=cache), *batch_mates])[0]
        return _as_one_row([first, model([Pass(ids[-1:], [0], start=len(ids) - 1, cache=cache), *batch_mates])[0]])

    with watching(model) as seen, _in_64_bits(model):
        expected = _as_one_row(model([typical]))
    # While any weight still points into the backbone's file, all of the file that was read stays in memory.
    for weight in model.backbone.get_input_embeddings().parameters():
        weight.data = weight.clone()
    norms = _fuse_norms(model)
    layers = Layers(model, seen)
    if precision == "auto" and allow_low_bits and device.type == "cpu" and has_packed_products():
        # The first token's states are unlike any other's, and hundreds of times as large.
        layers.freeze(lambda name: int8(seen[name].flatten(0, -2)[1:]), device)
        mate = replace(typical, ids=typical.ids[:3], outputs=[2])
        if agrees_with(found := probe(), expected, "int8") and torch.equal(found, probe(mate)):
            return "int8"
    elif precision == "auto" and allow_low_bits and device.type == "cuda":
        layers.freeze(lambda _: half, device)
        model.to(device)
        model.dtype = torch.float16
        for norm in norms:
            norm.half()
        if agrees_with(probe(), expected, "half"):
            return "half throughout"
        model.dtype = torch.float32  # Some backbones' states overflow 16 bits.
        for norm in norms:
            norm.float()
    return first_that_agrees(model, layers, probe, expected, device, precision)


def _as_one_row(outputs: Sequence[Output]) -> Tensor:
    """The next token's probabilities, scaled so that a distance is the root mean square over the positions."""
    logits = concatenated(outputs).logits
    return logits.softmax(1).view(1, -1) / math.sqrt(len(logits))


def _fuse_norms(model: LanguageModel) -> list[nn.Module]:
    norms: list[nn.Module] = []
    for name, layer in list(model.named_modules()):
        if type(layer).__name__.endswith("RMSNorm") and hasattr(layer, "variance_epsilon"):
            model.set_submodule(name, fused := nn.RMSNorm(model.width, layer.variance_epsilon))
            fused.weight, fused.normalized_shape = layer.weight, tuple(layer.weight.shape)
            norms.append(fused)
    return norms


@contextmanager
def _in_64_bits(model: nn.Module) -> Iterator[None]:
    """Within it each linear layer is widened while it runs, so that every machine finds the same int8 scales."""
    stored: dict[nn.Parameter, Tensor] = {}

    def widen(layer: nn.Module, _: Any) -> None:
        for weight in layer.parameters():
            stored[weight], weight.data = weight.data, weight.double()

    def restore(layer: nn.Module, _: Any, outputs: Tensor) -> Tensor:
        for weight in layer.parameters():
            weight.data = stored.pop(weight)
        return outputs.float()

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, LoraLinear):
                hooks.enter_context(layer.register_forward_pre_hook(widen))
                hooks.enter_context(layer.register_forward_hook(restore))
        yield
