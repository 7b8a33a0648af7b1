"""LoRA: a trained low-rank change to each of a frozen backbone's linear layers."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class LoraLinear(nn.Module):
    """A frozen layer plus a trained low-rank change."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(rank, base.in_features) / base.in_features**0.5, requires_grad=rank > 0)
        self.up = nn.Parameter(torch.zeros(base.out_features, rank), requires_grad=rank > 0)

    @property
    def weight(self) -> Tensor:
        """T5 reads a layer's precision from this."""
        return self.base.weight

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).to(self.base.weight.dtype)
        outputs: Tensor = self.base(rows)
        if len(self.down):
            outputs = torch.addmm(outputs, linear(rows, self.down), self.up.T)
        return outputs.view(*inputs.shape[:-1], len(self.up))

    def merged_weight(self) -> Tensor:
        return torch.addmm(self.base.weight.to(self.up), self.up, self.down)


def add_lora(backbone: nn.Module, rank: int, within: nn.Module | None = None) -> None:
    """Freezes the backbone and gives each of its linear layers a trainable low-rank change.

    Layers that are not `within` a given part get one of rank 0, so that fast forms find all layers alike.
    """
    backbone.requires_grad_(False)
    tuned = set((backbone if within is None else within).modules())
    for name, layer in list(backbone.named_modules()):
        if isinstance(layer, nn.Linear):
            backbone.set_submodule(name, LoraLinear(layer, rank if layer in tuned else 0))
