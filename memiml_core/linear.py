"""The two forms of a backbone's linear layer: with LoRA to train, merged and prepacked to serve."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class LoraLinear(nn.Module):
    """A frozen layer plus a trained low-rank change."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(rank, base.in_features) / base.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).to(self.base.weight.dtype)
        return torch.addmm(self.base(rows), linear(rows, self.down), self.up.T).view(*inputs.shape[:-1], len(self.up))

    def merged_weight(self) -> Tensor:
        return self.base.weight.float() + self.up @ self.down


class FrozenLinear(nn.Module):
    """A layer for inference. On a CPU its weights are laid out once for oneDNN's kernels."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.prepacked = weight.is_cpu and torch.backends.mkldnn.is_available()
        weight = weight.detach()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight) if self.prepacked else weight
        self.bias = None if bias is None else bias.detach().float()

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.prepacked:
            return linear(inputs, self.weight, self.bias)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def add_lora(backbone: nn.Module, rank: int) -> None:
    """Freezes the backbone and gives each of its linear layers a trainable low-rank change."""
    backbone.requires_grad_(False)
    for name, layer in list(backbone.named_modules()):
        if isinstance(layer, nn.Linear):
            backbone.set_submodule(name, LoraLinear(layer, rank))


def merge_lora(module: nn.Module) -> None:
    """Folds every low-rank change into its layer. The module cannot be trained or moved afterwards."""
    for name in [name for name, layer in module.named_modules() if isinstance(layer, LoraLinear)]:
        layer = module.get_submodule(name)
        assert isinstance(layer, LoraLinear)
        module.set_submodule(name, FrozenLinear(layer.merged_weight(), layer.base.bias))
