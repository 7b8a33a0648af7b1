"""Writes SmolLM2-360M-Instruct as Q8_0 for llama.cpp. Usage: to_gguf.py FILE"""

import json
import sys

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BACKBONE = "HuggingFaceTB/SmolLM2-360M-Instruct"


def main(path: str) -> None:
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(BACKBONE, dtype=torch.float32),
        AutoTokenizer.from_pretrained(BACKBONE),
    )
    shape, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(shape.num_hidden_layers)
    writer.add_context_length(shape.max_position_embeddings)
    writer.add_embedding_length(shape.hidden_size)
    writer.add_feed_forward_length(shape.intermediate_size)
    writer.add_head_count(shape.num_attention_heads)
    writer.add_head_count_kv(shape.num_key_value_heads)
    writer.add_layer_norm_rms_eps(shape.rms_norm_eps)
    writer.add_rope_freq_base(shape.rope_parameters["rope_theta"])
    pieces = tokenizer.convert_ids_to_tokens(range(shape.vocab_size))
    special = tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(pieces)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(pieces))]
    )
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_chat_template(tokenizer.chat_template)
    names, q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.num_hidden_layers), gguf.GGMLQuantizationType.Q8_0
    for name, weight in model.requires_grad_(False).named_parameters():
        if (
            "q_proj" in name or "k_proj" in name
        ):  # llama.cpp rotates neighbouring pairs, and transformers a head's halves.
            weight = weight.view(-1, 2, shape.head_dim // 2, shape.hidden_size).transpose(1, 2).reshape(weight.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if weight.ndim == 1:
            writer.add_tensor(renamed, weight.numpy())
        else:
            writer.add_tensor(renamed, gguf.quantize(weight.numpy(), q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


if __name__ == "__main__":
    main(*sys.argv[1:])
