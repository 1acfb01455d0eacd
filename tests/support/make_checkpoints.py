"""Has the real producers quantize models: make_checkpoints.py SMALL_MODEL MOE FOLDER

FOLDER/MODEL is an original, and FOLDER/MODEL-RECIPE what a producer made of it.
"""

import shutil
import sys
from pathlib import Path

import gguf
import modelopt.torch.quantization as mtq
import torch
import transformers as hf
from auto_round import AutoRound
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import GPTQModifier, QuantizationModifier
from llmcompressor.modifiers.transform.awq import AWQModifier
from modelopt.recipe import load_recipe
from modelopt.torch.export import export_hf_checkpoint
from safetensors.torch import load_file

SMALL, MOE, FOLDER = map(Path, sys.argv[1:])
TOKENIZER = hf.AutoTokenizer.from_pretrained(SMALL)
torch.manual_seed(0)
TOKENS = torch.randint(3, 500, (8, 128))
torch.Tensor.pin_memory = lambda tensor: tensor  # llm-compressor's AWQ pins even with no GPU

SIZES = {
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 512,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ROUTED = {"num_experts_per_tok": 2, "moe_intermediate_size": 128}
HYBRID = SIZES | ROUTED | {
    "num_hidden_layers": 4, "num_experts": 4, "shared_expert_intermediate_size": 128,
    "linear_key_head_dim": 64, "linear_value_head_dim": 64,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4,
}  # fmt: skip
LATENT = SIZES | ROUTED | {
    "num_key_value_heads": 4, "q_lora_rank": 128, "kv_lora_rank": 128, "v_head_dim": 64,
    "qk_nope_head_dim": 64, "qk_rope_head_dim": 64,
    "n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1,
}  # fmt: skip
MAMBA = SIZES | ROUTED | {
    "layers_block_type": ["mamba", "moe", "attention", "moe"], "n_routed_experts": 4,
    "mamba_num_heads": 8, "mamba_head_dim": 64, "n_groups": 2, "ssm_state_size": 32,
    "moe_shared_expert_intermediate_size": 256,
}  # fmt: skip
del MAMBA["num_hidden_layers"]
VISION = {"depth": 1, "hidden_size": 64, "intermediate_size": 128, "num_heads": 2}
FOUR_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
RANDOM = {
    "llama": hf.LlamaConfig(**SIZES),
    "qwen35": hf.Qwen3_5MoeConfig(text_config=HYBRID, vision_config=VISION),
    "deepseek": hf.DeepseekV3Config(**LATENT),
    "gptoss": hf.GptOssConfig(**SIZES | FOUR_EXPERTS | {"intermediate_size": 256}),
    "mixtral": hf.MixtralConfig(**SIZES | FOUR_EXPERTS),
    "llama4": hf.Llama4TextConfig(**SIZES, num_local_experts=4, intermediate_size_mlp=512),
    "nemotron": hf.NemotronHConfig(**MAMBA),
}


def class_of(name):
    return hf.AutoModelForImageTextToText if name == "qwen35" else hf.AutoModelForCausalLM


def load(name):
    return class_of(name).from_pretrained(FOLDER / name, dtype=torch.bfloat16)


def with_modelopt(name, label, config):
    if isinstance(config, str):
        config = load_recipe(config).quantize.model_dump()
    model = load(name)
    mtq.quantize(model, config, lambda one: one(TOKENS[:2]))
    export_hf_checkpoint(model, torch.bfloat16, export_dir=FOLDER / f"{name}-modelopt-{label}")


def with_llm_compressor(name, label, scheme, modifier=QuantizationModifier, first=(), leave=()):
    ignore = ["lm_head", "re:.*visual.*", "re:.*mlp.gate$", "re:.*router.*", "re:.*_gate$", *leave]
    recipe = [*first, modifier(targets="Linear", scheme=scheme, ignore=ignore)]
    rows = {"input_ids": TOKENS.tolist(), "attention_mask": torch.ones_like(TOKENS).tolist()}
    model = load(name)
    oneshot(model=model, processor=TOKENIZER, dataset=Dataset.from_dict(rows), recipe=recipe)
    model.save_pretrained(FOLDER / f"{name}-ct-{label}", save_compressed=True, max_shard_size="3MB")


def with_auto_round(name, layout, bits):
    scratch = FOLDER / "scratch"
    options = {"bits": bits, "group_size": 64, "sym": layout == "gptq", "device_map": "cpu"}
    rounder = AutoRound(load(name), TOKENIZER, iters=0, disable_opt_rtn=True, **options)
    rounder.quantize_and_save(str(scratch), format=f"auto_{layout}")
    next(scratch.rglob("config.json")).parent.rename(FOLDER / f"{name}-{layout}-int{bits}")
    shutil.rmtree(scratch, ignore_errors=True)


def write_moe_as_gguf():
    """For llama-quantize. conda-forge's llama.cpp ships no converter."""
    config = hf.AutoConfig.from_pretrained(FOLDER / "granite")
    writer = gguf.GGUFWriter(FOLDER / "granite.gguf", "granitemoe")
    writer.add_context_length(4096)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_expert_count(config.num_local_experts)
    writer.add_expert_used_count(config.num_experts_per_tok)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_logit_scale(config.logits_scaling)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE_MOE, config.num_hidden_layers)
    head = config.hidden_size // config.num_attention_heads
    for name, stored in load_file(FOLDER / "granite/model.safetensors").items():
        weight = stored.float()
        if "input_linear" in name:
            for part, half in zip(("gate", "up"), weight.chunk(2, dim=1), strict=True):
                writer.add_tensor(f"blk.0.ffn_{part}_exps.weight", half.contiguous().numpy())
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.reshape(-1, 2, head // 2, weight.shape[1]).swapaxes(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


# A few layers and tokens keep the folders small. The matrices are the models' own.
for name, source, layers in (("smol", SMALL, 3), ("granite", MOE, 1)):
    trained = hf.AutoModelForCausalLM.from_pretrained(source, num_hidden_layers=layers)
    trained.resize_token_embeddings(512)
    trained.save_pretrained(FOLDER / name)
for name, config in RANDOM.items():
    class_of(name).from_config(config, dtype=torch.bfloat16).save_pretrained(FOLDER / name)
write_moe_as_gguf()

for name in ("smol", "granite", *RANDOM.keys() - {"llama"}):
    with_modelopt(name, "nvfp4", mtq.NVFP4_DEFAULT_CFG)
    with_llm_compressor(name, "nvfp4", "NVFP4", leave=["re:.*linear_attn.*"])
with_modelopt("smol", "fp8", "general/ptq/fp8_default-kv_fp8")
with_modelopt("qwen35", "mixed", "model_type/qwen3_5_moe/ptq/w4a16_nvfp4-fp8_attn-kv_fp8_cast")
with_modelopt("qwen35", "experts", "general/ptq/nvfp4_experts_only_input_scale1-kv_fp8_cast")
with_modelopt("deepseek", "block", mtq.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG)
with_modelopt("llama4", "fp8", mtq.FP8_DEFAULT_CFG)
with_modelopt("llama", "mxfp8", mtq.MXFP8_DEFAULT_CFG)
with_modelopt("llama", "int4", "general/ptq/int4_blockwise_weight_only")
with_modelopt("llama", "awq", mtq.INT4_AWQ_CFG)
with_llm_compressor("smol", "mxfp4", "MXFP4A16")
with_llm_compressor("smol", "fp8", "FP8_DYNAMIC")
with_llm_compressor("smol", "gptq", "NVFP4", GPTQModifier)
with_llm_compressor("deepseek", "block", "FP8_BLOCK")
with_llm_compressor("qwen35", "gated-delta", "NVFP4", leave=["re:.*in_proj_[ab]$"])
with_llm_compressor("llama", "int8", "W8A8")
with_llm_compressor("llama", "int4", "W4A16_ASYM")
with_llm_compressor("llama", "awq", "W4A16_ASYM", first=[AWQModifier(n_grid=4)])
with_auto_round("llama", "awq", 4)
with_auto_round("llama", "gptq", 4)
with_auto_round("llama", "gptq", 3)
