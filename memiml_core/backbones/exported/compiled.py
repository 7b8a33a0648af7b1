"""Keeps what is slow to derive from a model, such as its traced graphs, on disk for the next start.

An entry's file name is three digests: of what it is, of all that it was derived from, and of its own content. So a
stale or damaged entry is never used, and the folder can be deleted at any time.
"""

import hashlib
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import safetensors.torch
import torch
from huggingface_hub import constants
from torch import Tensor

FORMAT = 1
_LIBRARIES = ("onnx", "onnxruntime", "tokenizers", "torch", "transformers")
_UNUSED_SECONDS = 30 * 86_400
_log = logging.getLogger("memiml")


def compiled(name: object, sources: object, build: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """What `build` returns. `name` says what that is, and `sources` all that it reads besides code, by their `repr`."""
    folder = Path(constants.HF_ASSETS_CACHE, "memiml", f"compiled-{FORMAT}")
    slot = _digest(name)
    stem = f"{slot}.{_digest((sources, _code()))}"
    with suppress(OSError):
        for path in folder.glob(f"{stem}.*"):
            if path.name == f"{stem}.{_checksum(path)}":
                with suppress(OSError):  # The folder may be read-only.
                    path.touch()
                # The file is mapped, so a large table takes memory only for the rows that are read.
                return safetensors.torch.load_file(path)
    tensors = {key: tensor.detach().contiguous() for key, tensor in build().items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.glob("*.*.*"):
            with suppress(OSError):
                if path.name.startswith(slot) or path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    path.unlink()
        with tempfile.TemporaryDirectory(dir=folder) as partial:
            safetensors.torch.save_file(tensors, path := Path(partial, "entry"))
            path.chmod(0o600)
            return safetensors.torch.load_file(path.replace(folder / f"{stem}.{_checksum(path)}"))
    except (OSError, safetensors.SafetensorError):
        _log.warning("%s cannot be written to, so each start takes a few seconds more.", folder)
        return tensors


def files_in(folder: str) -> list[tuple[str, int, int]]:
    """Stands for the content of a backbone's files, which are too large to read at each start."""
    files = (path.resolve() for path in sorted(Path(folder).iterdir()))
    return [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in files]


def as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def as_bytes(tensor: Tensor) -> bytes:
    return tensor.numpy().tobytes()


@cache
def _code() -> str:
    """Stands for this package's source, and the libraries that trace and run a model."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py"))]
    return _digest((hashlib.sha256(b"".join(sources)).digest(), [version(name) for name in _LIBRARIES]))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
