"""Tensors as bytes. safetensors has no checksum of its own, so a flipped bit would load."""

import hashlib
from collections.abc import Mapping

import safetensors.torch
from torch import Tensor

_DIGEST_SIZE = 32


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    """A plain safetensors file."""
    return safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})


def dump_with_checksum(tensors: Mapping[str, Tensor], tag: str) -> bytes:
    """A SHA-256 digest, then a safetensors file. The digest also covers `tag`, which names the tensors' source."""
    body = serialise(tensors)
    return _digest(tag, body) + body


def load_if_intact(blob: bytes | None, tag: str) -> dict[str, Tensor] | None:
    """The tensors, or None if they are absent or damaged, or were saved with another `tag`."""
    if blob is None or blob[:_DIGEST_SIZE] != _digest(tag, body := blob[_DIGEST_SIZE:]):
        return None
    return safetensors.torch.load(body)


def _digest(tag: str, body: bytes) -> bytes:
    return hashlib.sha256(tag.encode() + body).digest()
