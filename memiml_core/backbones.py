"""Loads pretrained models and their tokenizers from the Hugging Face hub, or from a folder."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AttentionInterface, AutoModel, AutoModelForCausalLM, AutoTokenizer

from memiml_core.config import BackboneConfig
from memiml_core.errors import BackboneError
from memiml_core.packing import ATTENTION_NAME, packed_attention


class Tokenizer:
    """Turns users' text into ids. Text that looks like a special token stays text.

    It never truncates or pads, so it has no settings that change and threads can share it.
    """

    def __init__(self, config: BackboneConfig) -> None:
        self.pretrained = fetch(AutoTokenizer, config)
        self._backend = self.pretrained.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._backend.encode(text, add_special_tokens=False).ids
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._backend.decode(list(ids), skip_special_tokens=True)
        return text

    def vocabulary(self, size: int) -> list[str]:
        """The text of each id below `size`. Special and unused ids have none."""
        texts: list[str] = self._backend.decode_batch([[id] for id in range(size)], skip_special_tokens=True)
        return texts


def load_encoder(config: BackboneConfig) -> Any:
    encoder = _load_model(AutoModel, config)
    encoder.pooler = None
    return encoder


def load_language_model(config: BackboneConfig) -> Any:
    return _load_model(AutoModelForCausalLM, config)


def _load_model(auto_class: Any, config: BackboneConfig) -> Any:
    AttentionInterface.register(ATTENTION_NAME, packed_attention)
    return fetch(auto_class, config, use_safetensors=True, dtype=torch.float32, attn_implementation=ATTENTION_NAME)


def fetch(auto_class: Any, config: BackboneConfig, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(config.name, revision=config.revision, **options)
    except (OSError, ValueError) as error:
        raise BackboneError(
            f"Could not load the backbone {config.name!r}. It is downloaded from huggingface.co on first "
            "use: check the network connection, or point HF_HOME at a cache that holds it. "
            f"Cause: {str(error).splitlines()[0]}"
        ) from error
