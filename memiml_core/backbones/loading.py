"""Loads pretrained models and their tokenizers from the Hugging Face hub, or from a folder.

transformers takes seconds to import, so it is imported only by the functions that need it.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import torch
from huggingface_hub import constants, snapshot_download
from torch import Tensor

from memiml_core.backbones.exported.compiled import as_bytes, as_tensor, compiled, files_in
from memiml_core.backbones.packing import ATTENTION_NAME, packed_attention
from memiml_core.types.config import BackboneConfig
from memiml_core.types.errors import BackboneError

_FILES = ["config.json", "model*.safetensors*", "tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt"]


class SpecialIds(NamedTuple):
    """As a pretrained tokenizer names them. One that it lacks is None."""

    cls_token_id: Any
    sep_token_id: Any
    unk_token_id: Any
    mask_token_id: Any
    eos_token_id: Any
    all_special_ids: list[int]


class Tokenizer:
    """Turns users' text into ids. Text that looks like a special token stays text.

    It never truncates or pads, so it has no settings that change and threads can share it.
    """

    def __init__(self, config: BackboneConfig) -> None:
        def read() -> dict[str, Tensor]:
            loaded = fetch("AutoTokenizer", config)
            ids = json.dumps([getattr(loaded, name) for name in SpecialIds._fields])
            return {"ids": as_tensor(ids.encode()), "backend": as_tensor(loaded.backend_tokenizer.to_str().encode())}

        parts = compiled(("tokenizer", config.name, config.revision), files_in(download(config)), read)
        self.pretrained = SpecialIds(*json.loads(as_bytes(parts["ids"])))
        self._backend = tokenizers.Tokenizer.from_buffer(as_bytes(parts["backend"]))
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._backend.encode(text, add_special_tokens=False).ids
        return ids

    def encode_with_ends(self, text: str) -> tuple[list[int], list[int]]:
        """The ids, and the place in the text where each token ends."""
        encoding = self._backend.encode(text, add_special_tokens=False)
        return encoding.ids, [end for _, end in encoding.offsets]

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._backend.decode(list(ids), skip_special_tokens=True)
        return text

    def vocabulary(self, size: int) -> list[str]:
        """The text that each id below `size` adds to a word before it. Special and unused ids add none."""
        word = self.encode("a")
        texts = self._backend.decode_batch([[*word, id] for id in range(size)], skip_special_tokens=True)
        return [text.lstrip()[1:] for text in texts]


def load_encoder(config: BackboneConfig) -> Any:
    encoder = _load_model("AutoModel", config)
    encoder.pooler = None
    return encoder


def load_language_model(config: BackboneConfig) -> Any:
    return _load_model("AutoModelForCausalLM", config)


def load_language_model_as_stored(config: BackboneConfig) -> Any:
    """With its matrices in the files' precision, which is often half the memory. All else is in 32 bits."""
    model = _load_model("AutoModelForCausalLM", config, "auto")
    for layer in model.modules():
        for weight in layer.parameters(recurse=False):
            if weight.ndim == 1 or not isinstance(layer, torch.nn.Linear | torch.nn.Embedding):
                weight.data = weight.float()
    return model


def load_encoder_decoder(config: BackboneConfig) -> Any:
    return fetch("AutoModelForSeq2SeqLM", config, use_safetensors=True, dtype=torch.float32)


def _load_model(auto_class: str, config: BackboneConfig, dtype: torch.dtype | str = torch.float32) -> Any:
    from transformers import AttentionInterface

    AttentionInterface.register(ATTENTION_NAME, packed_attention)
    return fetch(auto_class, config, use_safetensors=True, dtype=dtype, attn_implementation=ATTENTION_NAME)


def fetch(auto_class: Any, config: BackboneConfig, **options: Any) -> Any:
    """`auto_class` is one of transformers' classes, or its name."""
    import transformers

    folder = download(config)
    with _explained(config):
        loader = getattr(transformers, auto_class) if isinstance(auto_class, str) else auto_class
        return loader.from_pretrained(folder, **options)


def download(config: BackboneConfig) -> str:
    """The backbone's folder. Unlike `from_pretrained`, it asks the hub nothing once the files are cached."""
    if Path(config.name).is_dir():
        return config.name
    constants.HF_HUB_DISABLE_TELEMETRY = True  # For a program that imported the hub before `memiml_core`.
    with _explained(config):
        with suppress(FileNotFoundError):  # Not cached, or only in part.
            return snapshot_download(
                config.name, revision=config.revision, allow_patterns=_FILES, local_files_only=True
            )
        return snapshot_download(config.name, revision=config.revision, allow_patterns=_FILES)


@contextmanager
def _explained(config: BackboneConfig) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, its HTTP client and transformers share no base error.
        cause = str(error).partition("\n")[0]
        raise BackboneError(
            f"Could not load the backbone {config.name!r}. It is downloaded from huggingface.co on first "
            "use: check the network connection, or point HF_HOME at a cache that holds it. "
            f"Cause: {type(error).__name__}: {cause}"
        ) from error
