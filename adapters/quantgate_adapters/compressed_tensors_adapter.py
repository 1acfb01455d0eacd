"""compressed-tensors' quantizers, on one linear layer, as llm-compressor drives them."""

from functools import partial

import torch
from compressed_tensors.compressors import compress_module
from compressed_tensors.quantization import (
    initialize_module_for_quantization,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

from quantgate_adapters.kernel import Json, Kernel, Machine, Request, Tensors, quantized


def calibrate(layer: torch.nn.Linear, global_scale: torch.Tensor | None) -> None:
    """What llm-compressor's min-max observer does: the range of the values under each scale."""
    weight, rules = layer.weight.data, layer.quantization_scheme.weights
    if global_scale is not None:
        layer.weight_global_scale.data.copy_(global_scale)
    rows, columns = (*layer.weight_scale.shape, 1)[:2]
    if rules.block_structure:
        height, width = rules.block_structure
        padding = (0, columns * width - weight.shape[1], 0, rows * height - weight.shape[0])
        weight = torch.nn.functional.pad(weight, padding)
    tiles = weight.unflatten(1, (columns, -1)).unflatten(0, (rows, -1))
    scales, _ = calculate_qparams(tiles.amin((1, 3)), tiles.amax((1, 3)), rules, global_scale)
    layer.weight_scale.data.copy_(scales.reshape(layer.weight_scale.shape))


def compress(preset: str, request: Request) -> Tensors:
    x = request["x"]
    layer = torch.nn.Linear(x.shape[1], x.shape[0], bias=False, device=x.device, dtype=x.dtype)
    layer.weight.data.copy_(x)
    initialize_module_for_quantization(layer, preset_name_to_scheme(preset, ["Linear"]))
    has_global_scale = hasattr(layer, "weight_global_scale")
    calibrate(layer, generate_gparam(x.min(), x.max()) if has_global_scale else None)
    compress_module(layer)
    saved = layer.state_dict()
    elements = saved.get("weight_packed", saved.get("weight"))
    if preset.startswith("FP8"):
        return quantized(elements, global_scales=saved["weight_scale"])
    return quantized(elements, saved["weight_scale"], saved.get("weight_global_scale"))


def kernels(_: Machine) -> list[Kernel]:
    def kernel(name: str, preset: str, layout: Json) -> Kernel:
        declares = {"layout": {**layout, "divides_in_bf16": True}, "fits_global_scales": True}
        return Kernel(
            "quantize",
            name,
            preset,
            "compress_module",
            partial(compress, preset),
            declares=declares,
        )

    return [
        kernel("nvfp4", "NVFP4A16", {"global_sense": "divides", "scale_instead_of_zero": 0.125}),
        kernel("mxfp4", "MXFP4A16", {"scale_rule": "eased-e8m0"}),
        kernel("mxfp8", "MXFP8A16", {"scale_rule": "eased-e8m0"}),
        kernel("fp8", "FP8_DYNAMIC", {"global_scope": "channel"}),
        kernel("fp8", "FP8", {}),
        kernel("fp8-block", "FP8_BLOCK", {}),
    ]
