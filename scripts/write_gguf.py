"""Write a SmolLM2 or Granite MoE instruction model as an F32 GGUF file.

conda-forge's llama.cpp ships no converter, and llama.cpp's own needs PyTorch.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 type of the checkpoint)
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file


def read_json(path: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    return document


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config["model_type"] == "granitemoe":
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    merges = tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if config["model_type"] == "llama" else "refact")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def interleave_rotary_rows(weight: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Hugging Face rotates the two halves of a head; ggml rotates neighbouring pairs."""
    halves = weight.reshape(heads, 2, -1, weight.shape[1])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    is_dense = config["model_type"] == "llama"
    architecture = gguf.MODEL_ARCH.LLAMA if is_dense else gguf.MODEL_ARCH.GRANITE_MOE
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, stored in load_file(folder / "model.safetensors").items():
        weight = stored.astype(np.float32)
        if "input_linear" in name:
            for part, half in zip(("gate", "up"), np.split(weight, 2, axis=1), strict=True):
                writer.add_tensor(f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight", half.copy())
            continue
        if name.endswith("q_proj.weight"):
            weight = interleave_rotary_rows(weight, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weight = interleave_rotary_rows(weight, config["num_key_value_heads"])
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise SystemExit(f"tensor {name} has no place; use SmolLM2 or Granite MoE")
        writer.add_tensor(gguf_name, weight)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model, as Hugging Face has it")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--name", required=True, help="the name that the file gives it")
    args = parser.parse_args()

    folder = args.folder
    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(args.output, config["model_type"])
    writer.add_name(args.name)
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    add_tensors(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
