"""The quantizers that NVIDIA's Model Optimizer exports checkpoints with."""

from functools import partial
from typing import Any

from modelopt.torch.quantization import qtensor

from quantgate_adapters.kernel import Json, Kernel, Machine, Request, Tensors, quantized


def to_nvfp4(request: Request) -> Tensors:
    result, scales, global_scale = qtensor.NVFP4QTensor.quantize(request["x"], 16)
    return quantized(result._quantized_data, scales, global_scale)


def to_mxfp4(request: Request) -> Tensors:
    result, scales = qtensor.MXFP4QTensor.quantize(request["x"], 32)
    return quantized(result._quantized_data, scales)


def to_mxfp8(request: Request) -> Tensors:
    result, scales = qtensor.MXFP8QTensor.quantize(request["x"])
    return quantized(result._quantized_data, scales)


def to_fp8(request: Request, **granularity: Any) -> Tensors:
    result, scales = qtensor.FP8QTensor.quantize(request["x"], **granularity)
    return quantized(result._quantized_data, global_scales=scales)


def kernels(_: Machine) -> list[Kernel]:
    def fp8(name: str, scope: str, **granularity: Any) -> Kernel:
        layout = {"global_scope": scope, "divides_in_bf16": True}
        declares = {"layout": layout, "fits_global_scales": True}
        return Kernel(
            "quantize",
            name,
            scope,
            "FP8QTensor.quantize",
            partial(to_fp8, **granularity),
            declares=declares,
        )

    nvfp4: Json = {"layout": {"smallest_scale": 2**-9}, "fits_global_scales": True}
    return [
        Kernel("quantize", "nvfp4", "nvfp4", "NVFP4QTensor.quantize", to_nvfp4, declares=nvfp4),
        Kernel("quantize", "mxfp4", "mxfp4", "MXFP4QTensor.quantize", to_mxfp4),
        Kernel("quantize", "mxfp8", "mxfp8", "MXFP8QTensor.quantize", to_mxfp8),
        fp8("fp8", "tensor"),
        fp8("fp8", "channel", axis=0),
        fp8("fp8-block", "block-128x128", block_sizes={-1: 128, -2: 128}),
    ]
