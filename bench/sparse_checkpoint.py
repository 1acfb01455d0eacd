"""Writes a large NVFP4 MoE's headers over sparse files: sparse_checkpoint.py FOLDER SHRINK

The model has 61 layers of 384 experts, in 100 shards. FOLDER/original is its BF16 twin. SHRINK
divides each matrix's sides, and leaves the number of tensors. Every value reads as zero.
"""

import json
import math
import struct
import sys
from pathlib import Path

Tensor = tuple[str, str, list[int]]
BYTES = {"U8": 1, "F8_E4M3": 1, "BF16": 2, "F32": 4}
SHARDS = 100


def write_model(folder: Path, tensors: list[Tensor]) -> None:
    folder.mkdir(parents=True)
    weight_map = {}
    each = -(-len(tensors) // SHARDS)
    for shard in range(SHARDS):
        path = folder / f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        header, end = {}, 0
        for name, dtype, shape in tensors[shard * each : (shard + 1) * each]:
            start, end = end, end + math.prod(shape) * BYTES[dtype]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
            weight_map[name] = path.name
        text = json.dumps(header).encode()
        with path.open("wb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            file.truncate(8 + len(text) + end)
    index = json.dumps({"weight_map": weight_map}, indent=2)
    (folder / "model.safetensors.index.json").write_text(index)


def main() -> None:
    folder, shrink = Path(sys.argv[1]), int(sys.argv[2])
    hidden, inner = 4096 // shrink, 1088 // shrink // 16 * 16
    shapes = {"gate": (inner, hidden), "up": (inner, hidden), "down": (hidden, inner)}
    quantized: list[Tensor] = []
    original: list[Tensor] = []
    for expert in range(61 * 384):
        for name, (rows, columns) in shapes.items():
            module = f"model.layers.{expert // 384}.mlp.experts.{expert % 384}.{name}_proj"
            original.append((f"{module}.weight", "BF16", [rows, columns]))
            quantized += [
                (f"{module}.weight", "U8", [rows, columns // 2]),
                (f"{module}.weight_scale", "F8_E4M3", [rows, columns // 16]),
                (f"{module}.weight_scale_2", "F32", []),
                (f"{module}.input_scale", "F32", []),
            ]
    write_model(folder / "nvfp4", quantized)
    ignore = [f"model.layers.{i}.self_attn*" for i in range(61)]
    config = {
        "hidden_size": hidden,
        "moe_intermediate_size": inner,
        "num_hidden_layers": 61,
        "num_experts": 384,
        "quantization_config": {"quant_algo": "NVFP4", "ignore": ignore},
    }
    (folder / "nvfp4/config.json").write_text(json.dumps(config))
    write_model(folder / "original", original)


if __name__ == "__main__":
    main()
