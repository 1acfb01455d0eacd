"""Quantizes a real model with the real libraries: make_checkpoints.py MODEL FOLDER"""

import copy
import sys
from pathlib import Path

import modelopt.torch.quantization as mtq
import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import (
    QuantizationArgs,
    QuantizationConfig,
    apply_quantization_config,
)
from compressed_tensors.quantization.utils import generate_gparam
from modelopt.torch.export import export_hf_checkpoint
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).parents[2] / "adapters"))
from quantgate_adapters.compressed_tensors_adapter import calibrate

FUSED = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))
FOLDER = Path(sys.argv[2])

# Three layers and a few tokens keep the folders small. The matrices are the model's own.
ORIGINAL = AutoModelForCausalLM.from_pretrained(
    sys.argv[1], dtype=torch.bfloat16, num_hidden_layers=3
)
ORIGINAL.resize_token_embeddings(512)
ORIGINAL.save_pretrained(FOLDER / "original")


def fused_with(model, name):
    parent, _, leaf = name.rpartition(".")
    leaves = next((one for one in FUSED if leaf in one), [leaf])
    return [model.get_submodule(f"{parent}.{other}") for other in leaves]


def with_compressed_tensors(name, preset, share=True, kv_scale=None):
    model = copy.deepcopy(ORIGINAL)
    kv = None if kv_scale is None else QuantizationArgs(num_bits=8, type="float")
    groups = {preset: ["Linear"]}
    config = QuantizationConfig(config_groups=groups, ignore=["lm_head"], kv_cache_scheme=kv)
    apply_quantization_config(model, config)
    for path, module in model.named_modules():
        if hasattr(module, "weight_global_scale"):
            layers = fused_with(model, path) if share else [module]
            largest = torch.stack([one.weight.abs().max() for one in layers]).max()
            calibrate(module, generate_gparam(-largest, largest))
        elif hasattr(module, "weight_scale"):
            calibrate(module, None)
        for scale in ("k_scale", "v_scale", "input_global_scale"):
            if hasattr(module, scale):
                getattr(module, scale).data.fill_(100 if scale.startswith("input") else kv_scale)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(FOLDER / name, max_shard_size="3MB")
    compressor.update_config(FOLDER / name)


def with_modelopt(name, config):
    # Its export copies any layer that the folder it came from has, and the model lacks.
    model = AutoModelForCausalLM.from_pretrained(FOLDER / "original")
    mtq.quantize(model, config, lambda one: one(torch.arange(3, 67)[None]))
    export_hf_checkpoint(model, torch.bfloat16, export_dir=FOLDER / name)


with_compressed_tensors("nvfp4", "NVFP4", kv_scale=0.05)
with_compressed_tensors("nvfp4-unshared", "NVFP4A16", share=False)
with_compressed_tensors("mxfp4", "MXFP4A16")
with_compressed_tensors("fp8-channel", "FP8_DYNAMIC")
with_compressed_tensors("fp8-block", "FP8_BLOCK")
with_modelopt("modelopt-nvfp4", mtq.NVFP4_DEFAULT_CFG)
with_modelopt("modelopt-fp8", mtq.FP8_DEFAULT_CFG)
