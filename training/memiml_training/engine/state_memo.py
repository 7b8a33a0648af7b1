"""Spares training and evaluation from encoding one text again, within a run or across runs."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from memiml_core.method.keys import KeyNetwork, Tokens

_NAME_BYTES = 12


@contextmanager
def remembered_states(network: KeyNetwork, folder: Path | None) -> Iterator[None]:
    """Within it, `network.states` reads each input once. Files in `folder` keep the results for later runs.

    A key depends only on the first token's state and on the mean state, so only those are kept. `states` then gives
    two rows for each input, which have that first row and that mean.
    """
    known: dict[bytes, Tensor] = {}
    for path in sorted(folder.glob("*.safetensors")) if folder else ():
        stored = load_file(path, device=str(network.centre.device))
        known.update(zip(map(bytes, stored["names"].tolist()), stored["states"], strict=True))
    count, exported = len(known), network.exported

    def states(inputs: Sequence[Tokens]) -> list[Tensor]:
        names = [hashlib.sha256(repr(tokens).encode()).digest()[:_NAME_BYTES] for tokens in inputs]
        if new := {name: tokens for name, tokens in zip(names, inputs, strict=True) if name not in known}:
            wanted = list(new.values())
            found = exported(wanted) if exported else network.states(wanted, network.encoder)
            known.update(zip(new, (torch.stack([rows[0], rows.mean(0)]).half() for rows in found), strict=True))
        first, mean = torch.stack([known[name].float() for name in names]).unbind(1)
        return list(torch.stack([first, 2 * mean - first], dim=1))

    network.exported = states
    try:
        yield
    finally:
        network.exported = exported
        if folder and (added := list(known)[count:]):
            _save(folder, added, torch.stack([known[name] for name in added]))


def _save(folder: Path, names: Sequence[bytes], states: Tensor) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    joined = b"".join(names)
    partial = folder / f"{os.getpid()}.partial"
    table = torch.frombuffer(bytearray(joined), dtype=torch.uint8).view(-1, _NAME_BYTES)
    save_file({"names": table, "states": states}, partial)
    partial.replace(folder / f"{hashlib.sha256(joined).hexdigest()[:12]}.safetensors")
