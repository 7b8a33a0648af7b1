"""Training on several processes under `torchrun`.

Each takes some of a step's episodes, and their gradients are summed by hand: DistributedDataParallel does not work
with the inner loop's `autograd.grad`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import distributed, nn

from memiml_core.models import choose_device
from memiml_training.engine.progress import console


@contextmanager
def joined(device_name: str) -> Iterator[torch.device]:
    """This process's device. On GPUs each process takes its own."""
    device = choose_device(device_name)
    if not distributed.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := choose_device(f"cuda:{distributed.get_node_local_rank()}"))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    console.quiet = not is_first()
    try:
        yield device
        distributed.barrier()
    finally:
        distributed.destroy_process_group()


def is_first() -> bool:
    """The first process writes the checkpoints and the bundle."""
    return not distributed.is_initialized() or distributed.get_rank() == 0


def own_share(episodes: range) -> range:
    return (
        episodes[distributed.get_rank() :: distributed.get_world_size()] if distributed.is_initialized() else episodes
    )


def sum_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """A weight that no process touched keeps no gradient, as it would on one, so Adam leaves it alone."""
    if not distributed.is_initialized():
        return
    weights = list(parameters)
    touched = weights[0].new_tensor([weight.grad is not None for weight in weights])
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    flat = torch.cat([touched, *(gradient.flatten() for gradient in gradients)])
    distributed.all_reduce(flat)
    counts, *sums = flat.split([len(weights), *(weight.numel() for weight in weights)])
    for weight, count, total in zip(weights, counts.tolist(), sums, strict=True):
        weight.grad = total.view_as(weight) if count else None
