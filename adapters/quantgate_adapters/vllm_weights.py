"""vLLM's activation quantizers and scaled GEMMs."""

import torch
from vllm import _custom_ops as ops
from vllm.model_executor.layers.quantization.compressed_tensors.triton_scaled_mm import (
    triton_scaled_mm,
)
from vllm.model_executor.layers.quantization.utils import fp8_utils

from quantgate_adapters.kernel import (
    FP8,
    FP8_BY_128,
    FP8_BY_TOKEN,
    Kernel,
    Machine,
    Request,
    Tensors,
    multiples,
    quantized,
)


def in_groups(x: torch.Tensor, size: int, column_major: bool = False) -> tuple[torch.Tensor, ...]:
    return tuple(
        fp8_utils.per_token_group_quant_fp8(
            x, size, column_major_scales=column_major, use_ue8m0=False
        )
    )


def quantize_fp4(request: Request) -> Tensors:
    return quantized(*ops.scaled_fp4_quant(request["x"], request["weights.global"]))


def quantize_fp8_by_token(request: Request) -> Tensors:
    elements, scales = ops.scaled_fp8_quant(request["x"], use_per_token_if_dynamic=True)
    return quantized(elements, global_scales=scales)


def quantize_fp8_static(request: Request) -> Tensors:
    return quantized(ops.scaled_fp8_quant(request["x"], request["weights.global"])[0])


def quantize_fp8_in_groups(request: Request) -> Tensors:
    elements, scales = in_groups(request["x"], 128)
    return quantized(elements, global_scales=scales)


def cutlass_fp4(request: Request) -> Tensors:
    x, x_scales = ops.scaled_fp4_quant(request["x"], request.scalar(1 / request["input_scale"]))
    alpha = request["input_scale"] * request["weights.global"]
    weights, scales = request["weights.elements"], request.tiles("weights")
    return {"out": ops.cutlass_scaled_fp4_mm(x, weights, x_scales, scales, alpha, torch.bfloat16)}


def cutlass_fp8(request: Request) -> Tensors:
    x, x_scales = ops.scaled_fp8_quant(request["x"], use_per_token_if_dynamic=True)
    weights, scales = request["weights.elements"].view(FP8), request["weights.global"][:, None]
    return {"out": ops.cutlass_scaled_mm(x, weights.T, x_scales, scales, torch.bfloat16)}


def cutlass_fp8_block(request: Request) -> Tensors:
    x, x_scales = in_groups(request["x"], 128, column_major=True)
    weights, scales = request["weights.elements"].view(FP8), request.block_scales("weights")
    return {"out": ops.cutlass_scaled_mm(x, weights.T, x_scales, scales.T, torch.bfloat16)}


def triton_fp8(request: Request) -> Tensors:
    x, x_scales = in_groups(request["x"], request["columns"])
    weights, scales = request["weights.elements"].view(FP8), request["weights.global"][:, None]
    return {"out": triton_scaled_mm(x, weights.T, x_scales, scales, torch.bfloat16)}


def triton_fp8_block(request: Request) -> Tensors:
    x, x_scales = in_groups(request["x"], 128)
    weights, scales = request["weights.elements"].view(FP8), request.block_scales("weights")
    out = fp8_utils.w8a8_triton_block_scaled_mm(
        x, weights, x_scales, scales, [128, 128], torch.bfloat16
    )
    return {"out": out}


def quantizers(machine: Machine) -> list[Kernel]:
    return [
        Kernel(
            "quantize",
            "nvfp4",
            "native",
            "scaled_fp4_quant",
            quantize_fp4,
            machine.lacks(100),
            declares={"layout": {"tiling": "128x4", "global_sense": "divides"}},
        ),
        Kernel(
            "quantize",
            "fp8",
            "by-token",
            "scaled_fp8_quant",
            quantize_fp8_by_token,
            machine.lacks(80),
            declares={"layout": {"global_scope": "channel"}, "fits_global_scales": True},
        ),
        Kernel(
            "quantize", "fp8", "static", "scaled_fp8_quant", quantize_fp8_static, machine.lacks(80)
        ),
        Kernel(
            "quantize",
            "fp8-block",
            "by-group",
            "per_token_group_quant_fp8" + ("'s Triton fallback" if machine.missing else ""),
            quantize_fp8_in_groups,
            on_host="interpreter",
            declares={
                "layout": {"global_scope": "block-1x128"},
                "fits_global_scales": True,
                "shapes": multiples(columns=128),
            },
        ),
    ]


def gemms(machine: Machine) -> list[Kernel]:
    by_channel = {"layout": {"global_scope": "channel"}, "activations": FP8_BY_TOKEN}
    by_block = {"activations": FP8_BY_128}
    return [
        Kernel(
            "gemm",
            "nvfp4",
            "cutlass",
            "cutlass_scaled_fp4_mm",
            cutlass_fp4,
            machine.lacks(100),
            declares={
                "layout": {"tiling": "128x4"},
                "activations": {"format": "nvfp4"},
                "shapes": multiples(rows=32, columns=32),
            },
        ),
        Kernel(
            "gemm",
            "fp8",
            "cutlass",
            "cutlass_scaled_mm",
            cutlass_fp8,
            machine.lacks(89),
            declares={**by_channel, "shapes": multiples(rows=16, columns=16)},
        ),
        Kernel(
            "gemm",
            "fp8",
            "triton",
            "triton_scaled_mm",
            triton_fp8,
            machine.lacks_triton(89),
            on_host="interpreter",
            declares=by_channel,
        ),
        Kernel(
            "gemm",
            "fp8-block",
            "cutlass",
            "cutlass_scaled_mm",
            cutlass_fp8_block,
            machine.lacks(90),
            declares={**by_block, "shapes": multiples(rows=128, columns=128)},
        ),
        Kernel(
            "gemm",
            "fp8-block",
            "triton",
            "w8a8_triton_block_scaled_mm",
            triton_fp8_block,
            machine.lacks_triton(89),
            on_host="interpreter",
            declares=by_block,
        ),
    ]


def kernels(machine: Machine) -> list[Kernel]:
    return quantizers(machine) + gemms(machine)
