"""For bench/reference-speed.

scorer_peers.py forward MODEL TOKENS        seconds of a plain FP32 forward pass in transformers
scorer_peers.py write FOLDER LAYERS MODEL   Qwen3.6-27B's sizes, with MODEL's tokenizer
"""

import shutil
import sys
import time
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file


def forward(folder: str, tokens: int) -> None:
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = torch.randint(30_000, (tokens // 160, 160))
    model(ids[:1])
    start = time.monotonic()
    model(ids, use_cache=False, logits_to_keep=96).logits.topk(20)
    print(time.monotonic() - start)


def write(folder: Path, layers: int, tokenizer: Path) -> None:
    config = hf.Qwen3_5TextConfig(
        hidden_size=5120,
        intermediate_size=17408,
        vocab_size=248320,
        num_hidden_layers=layers,
        layer_types=["linear_attention", "full_attention"] * (layers // 2),
        num_attention_heads=24,
        num_key_value_heads=4,
        head_dim=256,
        linear_num_key_heads=16,
        linear_num_value_heads=48,
    )
    config.save_pretrained(folder)
    shutil.copy(tokenizer, folder)
    with torch.device("meta"):
        shapes = hf.AutoModelForCausalLM.from_config(config).state_dict()
    tile = (0.01 * torch.randn(1_000_003)).bfloat16()
    tensors = {
        name: tile.repeat(1 + one.numel() // len(tile))[: one.numel()].view(one.shape)
        for name, one in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors")


torch.set_grad_enabled(False)
if sys.argv[1] == "forward":
    forward(sys.argv[2], int(sys.argv[3]))
else:
    write(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]) / "tokenizer.json")
