"""torchao's quantizers, with their 128x4 scale tiles."""

from functools import partial

import torch
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.quantization import Float8Tensor, PerBlock, PerRow, PerTensor

from quantgate_adapters.kernel import (
    FP8,
    Json,
    Kernel,
    Machine,
    Request,
    Tensors,
    multiples,
    quantized,
)

MX_RULES = {"floor": "floor-e8m0", "rceil": "ceil-e8m0", "even": "eased-e8m0"}


def to_nvfp4(request: Request) -> Tensors:
    scale = per_tensor_amax_to_scale(request["x"].abs().max())
    result = NVFP4Tensor.to_nvfp4(request["x"], per_tensor_scale=scale, is_swizzled_scales=True)
    return quantized(result.qdata, result.scale, scale)


def to_mx(element: torch.dtype, mode: str, request: Request) -> Tensors:
    result = MXTensor.to_mx(
        request["x"], element, scaling_mode=ScaleCalculationMode(mode), is_swizzled_scales=True
    )
    return quantized(result.qdata, result.scale)


def to_fp8(granularity: object, request: Request) -> Tensors:
    result = Float8Tensor.from_hp(request["x"], granularity=granularity)
    return quantized(result.qdata, global_scales=result.scale)


def kernels(_: Machine) -> list[Kernel]:
    def mx(name: str, element: torch.dtype, mode: str) -> Kernel:
        layout = {"tiling": "128x4", "scale_rule": MX_RULES[mode]}
        return Kernel(
            "quantize",
            name,
            mode,
            "MXTensor.to_mx",
            partial(to_mx, element, mode),
            declares={"layout": layout},
        )

    def fp8(name: str, scope: str, granularity: object, shapes: Json) -> Kernel:
        declares = {"layout": {"global_scope": scope}, "fits_global_scales": True, "shapes": shapes}
        return Kernel(
            "quantize",
            name,
            scope,
            "Float8Tensor.from_hp",
            partial(to_fp8, granularity),
            declares=declares,
        )

    nvfp4 = {"layout": {"tiling": "128x4", "smallest_scale": 2**-6}, "fits_global_scales": True}
    return [
        Kernel("quantize", "nvfp4", "nvfp4", "NVFP4Tensor.to_nvfp4", to_nvfp4, declares=nvfp4),
        *(mx("mxfp4", torch.float4_e2m1fn_x2, mode) for mode in MX_RULES),
        *(mx("mxfp8", FP8, mode) for mode in ("floor", "rceil")),
        fp8("fp8", "channel", PerRow(), {}),
        fp8("fp8", "tensor", PerTensor(), {}),
        fp8("fp8-block", "block-128x128", PerBlock([128, 128]), multiples(rows=128, columns=128)),
    ]
