"""The language model's fast form: LoRA merged, norms fused, and 16-bit weights."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from memiml_core.backbones.fast_layers import Layers, watching
from memiml_core.backbones.freezing import Precision, first_that_agrees
from memiml_core.backbones.lora import LoraLinear
from memiml_core.dialogue.model.language_model import LanguageModel, Pass


def freeze_language_model(model: LanguageModel, ids: Sequence[int], device: torch.device, precision: Precision) -> str:
    """Returns the name of the form chosen, which is checked on the prompt `ids`."""

    def probe() -> Tensor:
        """Takes both of decoding's paths: a prompt, then one token from the cache."""
        cache = model.new_cache(len(ids) + 1)
        first = model([Pass(ids, [len(ids) - 1], cache=cache)])
        second = model([Pass([max(ids)], [0], start=len(ids), cache=cache)])
        return torch.cat([output.logits for output in first + second]).softmax(1)

    with watching(model) as seen, _in_32_bits(model):
        expected = probe()
    # While any weight still points into the backbone's file, all of the file that was read stays in memory.
    for weight in model.backbone.get_input_embeddings().parameters():
        weight.data = weight.clone()
    for name, layer in list(model.named_modules()):
        if type(layer).__name__.endswith("RMSNorm") and hasattr(layer, "variance_epsilon"):
            model.set_submodule(name, fused := nn.RMSNorm(model.width, layer.variance_epsilon))
            fused.weight, fused.normalized_shape = layer.weight, tuple(layer.weight.shape)
    return first_that_agrees(model, Layers(model, seen), probe, expected, device, precision)


@contextmanager
def _in_32_bits(model: nn.Module) -> Iterator[None]:
    """Within it, a layer that is stored in 16 bits is widened while it runs. Only one is wide at a time."""
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, LoraLinear):
                stored = layer.base.weight.data
                hooks.enter_context(layer.register_forward_pre_hook(partial(_set_weight, stored, torch.float32)))
                hooks.enter_context(layer.register_forward_hook(partial(_set_weight, stored, stored.dtype)))
        yield


def _set_weight(stored: Tensor, dtype: torch.dtype, layer: nn.Module, *_: object) -> None:
    assert isinstance(layer, LoraLinear)
    layer.base.weight.data = stored.to(dtype)
