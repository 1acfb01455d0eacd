"""FlashInfer's kernels. With no GPU, only its V-scale swizzle runs."""

import importlib.util
from dataclasses import replace
from typing import Any

import flashinfer
import torch
from flashinfer.quantization import fp4_quantization

from quantgate_adapters import flashinfer_cache as cache
from quantgate_adapters.kernel import Kernel, Machine, Request, Tensors, multiples, quantized


def quantize(request: Request) -> Tensors:
    return quantized(*flashinfer.fp4_quantize(request["x"], request["weights.global"]))


def multiply(request: Request) -> Tensors:
    x, x_scales = flashinfer.fp4_quantize(request["x"], request.scalar(1 / request["input_scale"]))
    flashinfer.mm_fp4(
        x,
        request["weights.elements"].T,
        x_scales,
        request.tiles("weights").view(torch.uint8).T,
        alpha=request["input_scale"] * request["weights.global"],
        out=request["out"][: len(x)],
        backend=request["kernel"],
    )
    return {"out": request["out"]}


def mix(request: Request) -> Tensors:
    from flashinfer import fused_moe

    is_nvfp4 = request["format"] == "nvfp4"
    dtype = torch.int64 if is_nvfp4 else torch.bfloat16
    scales = []
    for name, scale in (("gate_up", request["input_scale"]), ("down", request["inner_scale"])):
        if is_nvfp4:
            scales += [
                request.scalar(1 / scale)[0],
                request.tiles(name).view(torch.int32),
                request[f"{name}.global"].flatten() * scale,
            ]
    swiglu = {
        f"swiglu_{name}": request.scalar(value).repeat(request["experts"])
        for name, value in request["swiglu"].items()
        if "swiglu_options" in request["features"]
    }
    fused_moe.cutlass_fused_moe(
        request["x"],
        request["topk_ids"],
        request["topk_weights"],
        request["gate_up.elements"].view(dtype),
        request["down.elements"].view(dtype),
        torch.bfloat16,
        scales,
        output=request["out"][: request["tokens"]],
        **swiglu,
    )
    return {"out": request["out"]}


def encode_with_torchao(
    x: torch.Tensor, divisor: torch.Tensor, **_: Any
) -> tuple[torch.Tensor, ...]:
    """In place of fp4_quantize, which needs a GPU."""
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

    scales, elements = nvfp4_quantize(x.contiguous(), 16, 1 / divisor)
    return elements, scales


def whole_cache_kernel(machine: Machine) -> Kernel:
    kernel = Kernel(
        "kv-write",
        "nvfp4",
        "whole-cache",
        "nvfp4_quantize_paged_kv_cache",
        cache.quantize_whole_cache,
        machine.lacks(100),
        declares={
            "layout": {"order": "HND" if machine.major == 10 else "NHD", "v_scales_swizzled": True}
        },
    )
    if machine.has_gpu:
        return kernel
    fp4_quantization.fp4_quantize = encode_with_torchao
    kernel.declares["layout"]["smallest_scale"] = 2**-6
    lacks = None if importlib.util.find_spec("torchao") else "it needs a GPU, or torchao to encode"
    return replace(kernel, entry=kernel.entry + " on torchao's encoder", unsupported=lacks)


def weight_kernels(machine: Machine) -> list[Kernel]:
    w4a4 = {"layout": {"tiling": "128x4"}, "activations": {"format": "nvfp4"}}
    gemm = {**w4a4, "shapes": multiples(rows=32, columns=32), "takes_output": True}
    # Its last step sums the experts' outputs with atomics.
    moe = {
        "features": ["swiglu_options"],
        "shapes": multiples(hidden=64, inner=64),
        "up_first": True,
        "repeatable": False,
        "takes_output": True,
    }
    return [
        Kernel(
            "quantize",
            "nvfp4",
            "native",
            "fp4_quantize",
            quantize,
            machine.lacks(100),
            declares={"layout": {"tiling": "128x4", "global_sense": "divides"}},
        ),
        # vLLM asks for the first. On SM120 the second may be another kernel.
        *(
            Kernel("gemm", "nvfp4", name, "mm_fp4", multiply, machine.lacks(100), declares=gemm)
            for name in ("cutlass", "auto")
        ),
        Kernel(
            "moe",
            "nvfp4",
            "cutlass",
            "cutlass_fused_moe",
            mix,
            machine.lacks(100),
            declares={**moe, **w4a4, "shapes": multiples(hidden=128, inner=64)},
        ),
        Kernel("moe", "bf16", "cutlass", "cutlass_fused_moe", mix, machine.lacks(89), declares=moe),
    ]


def kernels(machine: Machine) -> list[Kernel]:
    # The first of each that can run is the default: the two that take linear V scales on any GPU.
    found = [cache.append_kernel(machine), whole_cache_kernel(machine)]
    found += [cache.fa2_kernel(machine, name) for name in ("nvfp4", "fp8", "fp8-e5m2", "bf16")]
    for name in ("nvfp4", "fp8", "bf16"):
        found += [cache.xqa_kernel(machine, name), cache.trtllm_gen_kernel(machine, name)]
    return found + weight_kernels(machine)
