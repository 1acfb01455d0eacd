"""Linear layers and experts through matmul.cpp. Weights stay exact, and sums are in FP32."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .cache import to_nvfp4

PANEL_WIDTH = 16

# What becomes of the chosen experts' shares.
ROUTING_FAULTS: dict[str, Callable[[Tensor], Tensor]] = {
    "routed-scale": lambda shares: shares * 0.8,
    "even-shares": lambda shares: torch.full_like(shares, 1 / shares.shape[1]),
}
has_fp4_activations = False

library = ctypes.CDLL(str(Path(__file__).with_name("libmatmul.so")))
pointer, size = ctypes.c_void_p, ctypes.c_int64
library.pack.argtypes = (pointer, pointer, size, size)
library.linear.argtypes = (pointer, pointer, pointer, size, size, size)
library.add_expert.argtypes = (*[pointer] * 5, size, pointer, size, size, size)


def packed(weight: Tensor) -> Tensor | None:
    """[outputs, inputs] in panels, the last filled up with zeros. None unless BF16 holds it."""
    narrow = weight.to(torch.bfloat16).contiguous()
    if weight.dtype != narrow.dtype and not torch.equal(narrow.to(weight.dtype), weight):
        return None
    if spare := -len(narrow) % PANEL_WIDTH:
        narrow = torch.nn.functional.pad(narrow, (0, 0, 0, spare))
    panels = torch.empty_like(narrow)
    library.pack(narrow.data_ptr(), panels.data_ptr(), narrow.shape[1], len(narrow))
    return panels


def packed_linear(weight: Tensor) -> Callable[[Tensor, Tensor, Tensor | None], Tensor] | None:
    """Stands in for torch's `linear` with this weight."""
    panels = packed(weight) if weight.ndim == 2 and not weight.is_meta else None
    if panels is None:
        return None
    outputs, inputs = weight.shape
    padded = len(panels)

    def linear(x: Tensor, _weight: Tensor, bias: Tensor | None) -> Tensor:
        wide = x.float().contiguous()
        y = wide.new_empty((*x.shape[:-1], padded))
        rows = x.numel() // inputs
        library.linear(wide.data_ptr(), panels.data_ptr(), y.data_ptr(), rows, inputs, padded)
        if padded != outputs:
            y = y[..., :outputs].contiguous()
        return (y if bias is None else y + bias).to(x.dtype)

    return linear


def packed_experts(
    gate_and_up: Tensor, down: Tensor
) -> Callable[[Tensor, Tensor, Tensor], Tensor] | None:
    """SiLU-gated experts, as a function of the tokens, their experts' shares and those experts."""
    experts, hidden, inner = down.shape
    if hidden % PANEL_WIDTH or inner % PANEL_WIDTH:
        return None
    first, second = packed(gate_and_up.flatten(0, 1)), packed(down.flatten(0, 1))
    if first is None or second is None:
        return None
    pairs = list(zip(first.chunk(experts), second.chunk(experts), strict=True))

    def by_expert(x: Tensor, counts: list[int], which: int, outputs: int) -> Tensor:
        y = x.new_empty(len(x), outputs)
        for pair, rows, into in zip(pairs, x.split(counts), y.split(counts), strict=True):
            if len(rows):
                places = (rows.data_ptr(), pair[which].data_ptr(), into.data_ptr())
                library.linear(*places, len(rows), x.shape[1], outputs)
        return y

    def mix(x: Tensor, shares: Tensor, chosen: Tensor) -> Tensor:
        wide, shares = x.float().contiguous(), shares.float().contiguous()
        y = torch.zeros_like(wide)
        picks = chosen.flatten().argsort(stable=True)
        if has_fp4_activations:
            counts = chosen.flatten().bincount(minlength=experts).tolist()
            tokens = picks // chosen.shape[1]
            gate, up = by_expert(to_nvfp4(wide)[tokens], counts, 0, 2 * inner).chunk(2, -1)
            down = by_expert(to_nvfp4(torch.nn.functional.silu(gate) * up), counts, 1, hidden)
            return y.index_add_(0, tokens, down * shares.flatten()[picks, None])
        at = picks.data_ptr()
        for expert, count in enumerate(chosen.flatten().bincount().tolist()):
            if count:
                tensors = (tensor.data_ptr() for tensor in (wide, *pairs[expert], y))
                sizes = (chosen.shape[1], hidden, inner)
                library.add_expert(*tensors, at, count, shares.data_ptr(), *sizes)
                at += count * picks.element_size()
        return y

    return mix


def install_experts(fault: str) -> None:
    from vllm.model_executor.layers.fused_moe.experts.cpu_moe import CPUUnquantizedExperts

    stock_prepare = CPUUnquantizedExperts.process_weights_after_loading
    stock_apply = CPUUnquantizedExperts.apply

    def prepare(experts: Any, layer: Any) -> None:
        plain = experts.moe_config.activation.value == "silu" and experts.w1_bias is None
        experts.mix = packed_experts(layer.w13_weight, layer.w2_weight) if plain else None
        if experts.mix is None:
            stock_prepare(experts, layer)
            return
        for weight in (layer.w13_weight, layer.w2_weight):  # vLLM still reads their shapes
            weight.data = weight.new_zeros(1).expand(weight.shape)

    def apply(experts: Any, **call: Any) -> None:
        if experts.mix is None:
            stock_apply(experts, **call)
            return
        shares = call["topk_weights"]
        if call["apply_router_weight_on_input"]:
            shares = torch.ones_like(shares)
        if fault in ROUTING_FAULTS:
            shares = ROUTING_FAULTS[fault](shares)
        call["output"].copy_(experts.mix(call["hidden_states"], shares, call["topk_ids"]))

    CPUUnquantizedExperts.process_weights_after_loading = prepare
    CPUUnquantizedExperts.apply = apply


def install_linear() -> None:
    from vllm.model_executor.layers import utils

    stock = utils.dispatch_cpu_unquantized_gemm

    def dispatch(layer: Any, remove_weight: bool) -> None:
        layer.cpu_linear = packed_linear(layer.weight)
        if layer.cpu_linear is None:
            stock(layer, remove_weight)
        elif remove_weight:
            layer.weight = torch.nn.Parameter(layer.weight.new_empty(0), requires_grad=False)

    utils.dispatch_cpu_unquantized_gemm = dispatch


def round_activations() -> None:
    """To NVFP4, with a global scale of 1, in every projection. Routers and the head are none."""
    from vllm.model_executor.layers.linear import UnquantizedLinearMethod

    global has_fp4_activations
    has_fp4_activations = True
    stock = UnquantizedLinearMethod.apply

    def apply(method: Any, layer: Any, x: Tensor, bias: Tensor | None = None) -> Any:
        return stock(method, layer, to_nvfp4(x) if layer.prefix.endswith("_proj") else x, bias)

    UnquantizedLinearMethod.apply = apply
