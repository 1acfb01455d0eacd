"""A whole adapter: PyTorch's FP8 cast as a KV-cache writer, and its scaled matmul as a GEMM.

quantgate probe --backend 'exec:python3 example.py'
"""

import json
import sys
from typing import Any

import torch
from safetensors.torch import load, save

FP8 = torch.float8_e4m3fn
Tensors = dict[str, torch.Tensor]

HELLO = {
    "protocol": 1,
    "name": "example",
    "settings": {"torch": torch.__version__},
    "kernels": [
        {"operation": "kv-write", "format": "fp8", "features": ["some_slots"]},
        {
            "operation": "gemm",
            "format": "fp8",
            "activations": {"format": "fp8"},
            "shapes": {"columns": {"multiple_of": 16}},
        },
    ],
}


def to_fp8(values: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return (values.float() / scale).clamp(-448, 448).to(FP8)


def write_cache(request: dict[str, Any], given: Tensors) -> Tensors:
    size = request["page_size"]
    cache = given["cache"].view(request["pages"], 2, size, request["kv_heads"], -1)
    page, token = given["slots"] // size, given["slots"] % size
    cache[page, 0, token] = to_fp8(given["k"], given["k_scale"]).view(torch.uint8)
    cache[page, 1, token] = to_fp8(given["v"], given["v_scale"]).view(torch.uint8)
    return {"cache": cache}


def multiply(request: dict[str, Any], given: Tensors) -> Tensors:
    scale = torch.tensor([request["input_scale"]], dtype=torch.float32)
    x, weights = to_fp8(given["x"], scale), given["weights.elements"].view(FP8)
    out = torch._scaled_mm(x, weights.T, scale, given["weights.global"], out_dtype=torch.bfloat16)
    return {"out": out}


def main() -> None:
    kernels = {"kv-write": write_cache, "gemm": multiply}
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if request["operation"] == "hello":
            reply, payload = HELLO, b""
        else:
            given = load(sys.stdin.buffer.read(request["bytes"]))
            reply, payload = {}, save(kernels[request["operation"]](request, given))
        line = json.dumps({**reply, "id": request["id"], "bytes": len(payload)}).encode()
        sys.stdout.buffer.write(line + b"\n" + payload)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
