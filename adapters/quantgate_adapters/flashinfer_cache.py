"""FlashInfer's KV-cache writers, and which of its readers runs where."""

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import torch

from quantgate_adapters.flashinfer_readers import (
    Fa2Reader,
    FlashInferReader,
    TrtllmGenReader,
    XqaReader,
    is_decode,
)
from quantgate_adapters.kernel import Json, Kernel, Machine, Request, Tensors, UnsupportedError
from quantgate_adapters.pages import Pages
from quantgate_adapters.reader import attend

SHAPES: Json = {"head_size": {"one_of": [64, 128, 256]}, "page_size": {"one_of": [16, 32, 64]}}


def append(request: Request) -> Tensors:
    from flashinfer import page

    pages = Pages(request)
    page.nvfp4_quantize_append_paged_kv_cache_with_slot_mapping(
        request["k"],
        request["v"],
        pages.slots(request),
        pages.data,
        pages.scales,
        pages.k_scale,
        pages.v_scale,
        kv_layout=pages.order,
    )
    return pages.reply()


def quantize_whole_cache(request: Request) -> Tensors:
    """It has no slots, so it is sent only calls that fill them all."""
    from flashinfer.quantization import fp4_quantization

    pages = Pages(request)
    k, v = (
        request[side][request["slots"].argsort()].unflatten(0, (request["pages"], -1))
        for side in "kv"
    )
    data, scales, _, _ = fp4_quantization.nvfp4_quantize_paged_kv_cache(
        pages.by_token(k).contiguous(),
        pages.by_token(v).contiguous(),
        pages.order,
        1 / pages.k_scale,
        1 / pages.v_scale,
    )
    for place, result in zip(pages.data + (pages.scales or ()), data + scales, strict=True):
        place.view(torch.uint8).copy_(result.view(torch.uint8))
    return pages.reply()


def append_kernel(machine: Machine) -> Kernel:
    entry = "nvfp4_quantize_append_paged_kv_cache_with_slot_mapping"
    lacks = machine.lacks(80)
    if not lacks and not (
        find_spec("flashinfer") and hasattr(import_module("flashinfer.page"), entry)
    ):
        lacks = "it needs FlashInfer 0.6.15 or later"
    return Kernel(
        "kv-write",
        "nvfp4",
        "append",
        entry,
        append,
        lacks,
        declares={"features": ["some_slots", "negative_slots", "far_pages"]},
    )


def reader_kernel(
    name: str, format_name: str, reader: type[FlashInferReader], entry: str, lacks: str | None
) -> Kernel:
    return Kernel(
        "attention",
        format_name,
        name,
        entry,
        lambda request: attend(reader(request)),
        lacks,
        declares={
            "layout": {"order": "NHD"},
            "features": sorted(reader.features),
            "shapes": SHAPES,
            "compiles_each_shape": True,
            "takes_output": True,
        },
    )


def fa2_kernel(machine: Machine, name: str) -> Kernel:
    return reader_kernel(
        "fa2", name, Fa2Reader, "the paged prefill and decode wrappers", machine.lacks(80)
    )


def xqa_kernel(machine: Machine, name: str) -> Kernel:
    lacks = machine.lacks(90, [12] if name == "nvfp4" else [9, 10, 12])
    kernel = reader_kernel("xqa", name, XqaReader, "xqa_batch_decode_with_kv_cache", lacks)
    kernel.declares["shapes"] = {**SHAPES, "queries": {"max": 33}}
    if name == "fp8" and machine.major == 9:
        # Hopper's kernel rounds the queries and the softmax weights to E4M3 by itself.
        kernel.declares["activations"] = {"format": "fp8"}
    return kernel


def trtllm_gen_kernel(machine: Machine, name: str) -> Kernel:
    entry = "trtllm_batch_decode_with_kv_cache and its context twin"
    kernel = reader_kernel("trtllm-gen", name, TrtllmGenReader, entry, machine.lacks(100, [10]))
    kernel.declares |= {
        "layout": {"order": "HND", "v_scales_swizzled": name == "nvfp4"},
        "activations": None if name == "bf16" else {"format": "fp8"},
        "fp8_pipeline": name == "nvfp4",
        "takes_output": name != "nvfp4",
    }
    return kernel


def decode_by_xqa(request: Request) -> Tensors:
    for reader in [XqaReader, Fa2Reader] if is_decode(request) else [Fa2Reader]:
        if reader.features.issuperset(request["features"]):
            return attend(reader(request))
    raise UnsupportedError("FlashInfer's prefill has no sinks and no draft mask")


def as_vllm_serves(machine: Machine, name: str, decodes_by_trtllm: bool) -> Kernel:
    """The readers of vLLM's FLASHINFER backend on this GPU, as one kernel."""
    kernel = fa2_kernel(machine, name)
    may_choose = decodes_by_trtllm and name != "fp8-e5m2"
    if may_choose and machine.major == 10:
        kernel = trtllm_gen_kernel(machine, name)
    elif may_choose and xqa_kernel(machine, name).unsupported is None:
        kernel = replace(kernel, entry="XQA for decode, and FA2 for prefill", run=decode_by_xqa)
        kernel.declares["features"] = sorted(Fa2Reader.features | XqaReader.features)
        kernel.declares["activations"] = xqa_kernel(machine, name).declares.get("activations")
    if name == "nvfp4" and machine.major != 10:
        # vLLM refuses heads of 64 there, so a fault on them would be a false alarm.
        kernel.declares["shapes"] = {**SHAPES, "head_size": {"one_of": [128, 256]}}
    return replace(kernel, name="flashinfer")
