"""Spares an evaluation from encoding one text again for every task that holds it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from memiml_core.method.keys import KeyNetwork, Tokens


@contextmanager
def remembered_keys(network: KeyNetwork, path: Path | None) -> Iterator[None]:
    """Within it, `network.rows` computes each input's key once. A file at `path` keeps them for later runs."""
    known = load_file(path, device=str(network.centre.device)) if path and path.exists() else {}
    count = len(known)

    def cached_forward(inputs: Sequence[Tokens]) -> Tensor:
        names = [hashlib.sha256(repr(tokens).encode()).hexdigest()[:24] for tokens in inputs]
        if new := {name: tokens for name, tokens in zip(names, inputs, strict=True) if name not in known}:
            known.update(zip(new, (key.clone() for key in network(list(new.values()))), strict=True))
        return torch.stack([known[name] for name in names])

    previous, network.cached_forward = network.cached_forward, cached_forward
    try:
        yield
    finally:
        network.cached_forward = previous
    if path and len(known) > count:
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(known, path)
