"""The language model's fast form: LoRA merged, norms fused, and 16-bit weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from memiml_core.backbones.fast_layers import Layers, watching
from memiml_core.backbones.freezing import Precision, first_that_agrees
from memiml_core.dialogue.model.language_model import LanguageModel, Pass


def freeze_language_model(model: LanguageModel, ids: Sequence[int], device: torch.device, precision: Precision) -> str:
    """Returns the name of the form chosen, which is checked on the prompt `ids`."""

    def probe() -> Tensor:
        """Takes both of decoding's paths: a prompt, then one token from the cache."""
        cache = model.new_cache(len(ids) + 1)
        first = model([Pass(ids, [len(ids) - 1], cache=cache)])
        second = model([Pass([max(ids)], [0], start=len(ids), cache=cache)])
        return torch.cat([output.logits for output in first + second]).softmax(1)

    with watching(model) as seen:
        expected = probe()
    for name, layer in list(model.named_modules()):
        if type(layer).__name__.endswith("RMSNorm") and hasattr(layer, "variance_epsilon"):
            model.set_submodule(name, fused := nn.RMSNorm(model.width, layer.variance_epsilon))
            fused.weight, fused.normalized_shape = layer.weight, tuple(layer.weight.shape)
    return first_that_agrees(model, Layers(model, seen), probe, expected, device, precision)
