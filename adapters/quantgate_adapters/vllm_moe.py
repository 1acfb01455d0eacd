"""vLLM's routers and fused MoE layers."""

from functools import partial

import torch
from vllm.model_executor.layers.fused_moe import config, fused_moe
from vllm.model_executor.layers.fused_moe.router.fused_topk_router import fused_topk
from vllm.model_executor.layers.fused_moe.router.grouped_topk_router import grouped_topk

from quantgate_adapters.kernel import (
    FP8,
    FP8_BY_128,
    FP8_BY_TOKEN,
    Json,
    Kernel,
    Machine,
    Request,
    Tensors,
    UnsupportedError,
    multiples,
)


def route(request: Request, compiled: bool = True) -> tuple[torch.Tensor, torch.Tensor]:
    """Each token's weights and experts."""
    routing, bias = request["routing"], request.tensors.get("bias")
    if routing["score"] == "logit":
        raise UnsupportedError("vLLM's routers score by softmax or sigmoid")
    common = (request["x"], request["logits"], request["top_k"], routing["renormalize"])
    # fused_topk is compiled, and grouped_topk with one group comes to the same.
    if compiled and bias is None and routing["groups"] == routing["factor"] == 1:
        weights, experts, _ = fused_topk(*common, scoring_func=routing["score"])
    else:
        weights, experts = grouped_topk(
            *common,
            num_expert_group=routing["groups"],
            topk_group=routing["top_groups"],
            scoring_func=routing["score"],
            routed_scaling_factor=routing["factor"],
            e_score_correction_bias=bias,
        )
    return weights, experts


def triton_experts(machine: Machine, request: Request) -> Tensors:
    dtype, quantization = FP8, None
    if request["format"] == "bf16":
        dtype = torch.bfloat16
    elif request["format"] == "fp8-block":
        quantization = config.fp8_w8a8_moe_quant_config(
            request.block_scales("gate_up"), request.block_scales("down"), block_shape=[128, 128]
        )
    else:
        quantization = config.fp8_w8a8_moe_quant_config(
            request["gate_up.global"][..., None],
            request["down.global"][..., None],
            per_act_token_quant=True,
            per_out_ch_quant=True,
        )
    gate_up, down = request["gate_up.elements"].view(dtype), request["down.elements"].view(dtype)
    routes = route(request, machine.runs_compiled)
    out = fused_moe.fused_experts(request["x"], gate_up, down, *routes, quant_config=quantization)
    return {"out": out}


def cutlass_fp4_experts(request: Request) -> Tensors:
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation
    from vllm.model_executor.layers.fused_moe.experts import cutlass_moe

    x, hidden, inner = request["x"], request["hidden"], request["inner"]
    rows = request["tokens"] * request["top_k"]
    weights, experts = route(request)
    ones = torch.ones_like(request["down.global"].flatten())
    cutlass_moe.run_cutlass_moe_fp4(
        output=request["out"][: len(x)],
        a=x,
        a1_gscale=ones / request["input_scale"],
        w1_fp4=request["gate_up.elements"],
        w1_blockscale=request.tiles("gate_up"),
        w1_alphas=request["gate_up.global"].flatten() * request["input_scale"],
        a2_gscale=ones / request["inner_scale"],
        w2_fp4=request["down.elements"],
        w2_blockscale=request.tiles("down"),
        w2_alphas=request["down.global"].flatten() * request["inner_scale"],
        topk_weights=weights,
        topk_ids=experts,
        activation=MoEActivation.SILU,
        workspace13=x.new_empty(rows, max(2 * inner, hidden)),
        workspace2=x.new_empty(rows, inner),
        m=len(x),
        n=inner,
        k=hidden,
        e=request["experts"],
        device=x.device,
    )
    return {"out": request["out"]}


def kernels(machine: Machine) -> list[Kernel]:
    entry = "fused_experts" if machine.runs_compiled else "fused_experts' GEMMs, and grouped_topk"

    def triton(name: str, unsupported: str | None, declares: Json) -> Kernel:
        return Kernel(
            "moe",
            name,
            "triton",
            entry,
            partial(triton_experts, machine),
            unsupported,
            on_host="interpreter",
            declares={"routes": True, **declares},
        )

    return [
        Kernel(
            "moe",
            "nvfp4",
            "cutlass",
            "run_cutlass_moe_fp4",
            cutlass_fp4_experts,
            machine.lacks(100),
            declares={
                "layout": {"tiling": "128x4"},
                "activations": {"format": "nvfp4"},
                "shapes": multiples(hidden=128, inner=64),
                "routes": True,
                "takes_output": True,
            },
        ),
        triton(
            "fp8",
            machine.lacks(89),
            {"layout": {"global_scope": "channel"}, "activations": FP8_BY_TOKEN},
        ),
        triton("fp8-block", machine.lacks_triton(89), {"activations": FP8_BY_128}),
        triton("bf16", machine.lacks_triton(80), {}),
    ]
