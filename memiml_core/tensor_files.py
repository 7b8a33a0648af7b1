"""Tensors as bytes. safetensors has no checksum of its own, so a flipped bit would load."""

import hashlib
from collections.abc import Mapping

import safetensors.torch
from torch import Tensor

from memiml_core.errors import CorruptDataError

_DIGEST_SIZE = 32


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    """A plain safetensors file."""
    return safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})


def seal(tensors: Mapping[str, Tensor]) -> bytes:
    """A SHA-256 digest, followed by the safetensors file that it covers."""
    body = serialise(tensors)
    return hashlib.sha256(body).digest() + body


def unseal(blob: bytes) -> dict[str, Tensor]:
    digest, body = blob[:_DIGEST_SIZE], blob[_DIGEST_SIZE:]
    if hashlib.sha256(body).digest() != digest:
        raise CorruptDataError("Stored tensors do not match their checksum.")
    return safetensors.torch.load(body)
