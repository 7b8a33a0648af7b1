"""Exact nearest neighbours with FAISS. Large memories on a GPU stay there if faiss-gpu is installed.

macOS searches with torch. There FAISS brings an OpenMP of its own, and a process that loads two can crash.
"""

import logging
import sys
import threading
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Search = Callable[[Tensor, int], tuple[Tensor, Tensor]]
"""From queries and a count to squared distances and rows, each [queries, count]."""

_USES_FAISS = sys.platform != "darwin"
if _USES_FAISS:
    import faiss

_LARGE = 1024
_MOST_GPU_NEIGHBOURS = 2048
_log = logging.getLogger("memiml")


def index_of(keys: Tensor) -> Search:
    keys = keys.detach()
    if keys.is_cuda and len(keys) >= _LARGE and (gpu := gpu_search(keys.device)):
        return lambda queries, count: (gpu if count <= _MOST_GPU_NEIGHBOURS else _on_cpu)(keys, queries, count)
    on_cpu = keys.cpu().contiguous()
    return lambda queries, count: _on_cpu(on_cpu, queries, count)


def _on_cpu(keys: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    if not _USES_FAISS:
        nearest = torch.cdist(queries.detach().cpu(), keys.cpu()).square().topk(count, largest=False)
        return nearest.values.to(queries), nearest.indices.to(queries.device)
    distances, rows = faiss.knn(queries.detach().cpu().numpy(), keys.cpu().numpy(), count)
    return torch.from_numpy(distances).to(queries), torch.from_numpy(rows).to(queries.device)


@cache
def gpu_search(device: torch.device) -> Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]] | None:
    """One search for all memories, as each resources object takes GPU memory. None unless it agrees with the CPU."""
    if not hasattr(faiss, "StandardGpuResources") or not faiss.get_num_gpus():
        return None
    from faiss.contrib.torch_utils import torch_replacement_knn_gpu as knn_gpu

    resources, lock = faiss.StandardGpuResources(), threading.Lock()
    resources.setTempMemory(256 * 2**20)

    def search(keys: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        with lock, torch.cuda.device(device):  # The resources are not thread-safe, even to read.
            distances, rows = knn_gpu(resources, queries.detach().contiguous(), keys, count, device=device.index)
        return distances, rows

    keys = torch.randn(_LARGE, 64, generator=torch.Generator().manual_seed(0)).to(device)
    try:
        if torch.allclose(search(keys, keys[:8] / 2, 4)[0], _on_cpu(keys, keys[:8] / 2, 4)[0], atol=1e-2):
            return search
        _log.warning("faiss-gpu disagrees with the CPU, so memories are searched on the CPU.")
    except RuntimeError as error:
        _log.warning("faiss-gpu failed, so memories are searched on the CPU: %s", error)
    return None
