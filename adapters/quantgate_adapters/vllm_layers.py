"""vLLM's Triton kernels for the gated delta rule, latent attention and the grouped GEMM."""

import importlib
import importlib.util
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import torch

from quantgate_adapters.kernel import Json, Kernel, Machine, Request, Tensors
from quantgate_adapters.pages import Pages

FLA_PLACES = ("vllm.third_party.flash_linear_attention", "vllm.model_executor.layers.fla")
SPLITS = 4


def fla(module: str) -> Any:
    place = next(one for one in FLA_PLACES if importlib.util.find_spec(one))
    return importlib.import_module(f"{place}.ops.{module}")


class DeltaStates:
    """As the engine keeps them. Each of a step's drafts leaves a state of its own, and the next
    step is told how many were accepted."""

    def __init__(self, request: Request) -> None:
        self.request, x = request, request["x"]
        self.width = max(
            (
                chunk["tokens"]
                for step in request["steps"]
                for chunk in step["chunks"]
                if step["kind"] == "drafts"
            ),
            default=1,
        )
        blocks = 1 + request["slots"] * self.width  # block 0 stands for none
        self.windows = x.new_zeros(blocks, request["taps"] + self.width - 2, x.shape[1]).mT
        sizes = (request["value_heads"], request["value_size"], request["key_size"])
        self.memories = x.new_zeros(blocks, *sizes, dtype=torch.float32)
        self.accepted = dict.fromkeys(range(request["slots"]), 1)

    def ints(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.windows.device)

    def split(self, mixed: torch.Tensor) -> Tensors:
        request = self.request
        keys = request["key_heads"] * request["key_size"]
        q, k, v = mixed[None].split([keys, keys, mixed.shape[1] - 2 * keys], -1)
        return {
            "q": q.unflatten(-1, (request["key_heads"], -1)).contiguous(),
            "k": k.unflatten(-1, (request["key_heads"], -1)).contiguous(),
            "v": v.unflatten(-1, (request["value_heads"], -1)).contiguous(),
        }

    def take(self, step: Json, rows: slice) -> torch.Tensor:
        from vllm.model_executor.layers.mamba.ops import causal_conv1d
        from vllm.v1.attention.backends.utils import compute_causal_conv1d_metadata

        request, chunks = self.request, step["chunks"]
        x, a, b = (request[name][rows].clone() for name in "xab")
        starts = self.ints([0, *accumulate(chunk["tokens"] for chunk in chunks)])
        blocks = self.ints([1 + chunk["slot"] * self.width for chunk in chunks])
        if step["kind"] == "prefill":
            has_window = self.ints([chunk["has_window"] for chunk in chunks]).bool()
            plan = SimpleNamespace()
            plan.nums_dict, plan.batch_ptr, plan.token_chunk_offset_ptr = (
                compute_causal_conv1d_metadata(starts.cpu(), device=x.device)
            )
            mixed = causal_conv1d.causal_conv1d_fn(
                x.T,
                request["filters"],
                None,
                self.windows,
                starts,
                blocks,
                has_window,
                metadata=plan,
            ).T
            has_memory = self.ints([chunk["has_memory"] for chunk in chunks])
            decay = torch.nn.functional.softplus(a.float() + request["dt_bias"])
            out, self.memories[blocks] = fla("chunk").chunk_gated_delta_rule(
                **self.split(mixed),
                g=(-request["a_log"].exp() * decay)[None],
                beta=b.float().sigmoid()[None],
                initial_state=self.memories[blocks] * has_memory[:, None, None, None],
                output_final_state=True,
                cu_seqlens=starts,
                use_qk_l2norm_in_kernel=True,
            )
            return out[0]
        drafts: Json = {}
        accepted = None
        if step["kind"] == "drafts":
            accepted = self.ints([self.accepted[chunk["slot"]] for chunk in chunks])
            drafts = {"query_start_loc": starts, "max_query_len": self.width}
            self.accepted |= {chunk["slot"]: chunk["kept"] for chunk in chunks}
        mixed = causal_conv1d.causal_conv1d_update(
            x,
            self.windows,
            request["filters"],
            activation="silu",
            conv_state_indices=blocks,
            num_accepted_tokens=accepted,
            **drafts,
        )
        out, _ = fla("fused_sigmoid_gating").fused_sigmoid_gating_delta_rule_update(
            request["a_log"],
            a,
            b,
            request["dt_bias"],
            **self.split(mixed),
            initial_state=self.memories,
            cu_seqlens=starts,
            ssm_state_indices=blocks[:, None] + self.ints(range(self.width)) if drafts else blocks,
            num_accepted_tokens=accepted,
            use_qk_l2norm_in_kernel=True,
        )
        return out[0]


def recur(request: Request) -> Tensors:
    states, outputs, first = DeltaStates(request), [], 0
    for step in request["steps"]:
        count = sum(chunk["tokens"] for chunk in step["chunks"])
        outputs.append(states.take(step, slice(first, first + count)))
        first += count
    return {"out": torch.cat(outputs)}


def attend_latent(request: Request) -> Tensors:
    """Each draft is a decode of its own, as in vLLM's TRITON_MLA backend."""
    from vllm.v1.attention.ops.triton_decode_attention import decode_attention_fwd

    pages, q, rank = Pages(request), request["q"], request["rank"]
    cache = pages.data[0].contiguous()
    starts = request["query_starts"]
    owners = torch.repeat_interleave(starts.diff())
    later = starts[1:][owners] - 1 - torch.arange(len(q), device=q.device)
    out = q.new_empty(*q.shape[:2], rank)
    decode_attention_fwd(
        q,
        cache,
        cache[..., :rank],
        out,
        q.new_empty(q.shape[:2]),
        request["page_table"][owners],
        (request["lengths"][owners] - later).int(),
        q.new_empty(*q.shape[:2], SPLITS, rank + 1, dtype=torch.float32),
        SPLITS,
        request["scale"],
        request["page_size"],
        k_scale=pages.k_scale,
        v_scale=pages.k_scale,
        is_mla=True,
    )
    return {"out": out}


def multiply_groups(request: Request) -> Tensors:
    import triton.language as tl
    from vllm.model_executor.layers.fused_moe import fused_moe

    x, weights = request["x"], request["weights.elements"].view(torch.bfloat16)
    owners = torch.repeat_interleave(torch.tensor(request["counts"], device=x.device)).int()
    config = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}
    rows, experts, count = fused_moe.moe_align_block_size(owners[:, None], 16, len(weights))
    fused_moe.invoke_fused_moe_triton_kernel(
        A=x,
        B=weights,
        C=request["out"][: len(x), None],
        A_scale=None,
        B_scale=None,
        topk_weights=None,
        sorted_token_ids=rows,
        expert_ids=experts,
        num_tokens_post_padded=count,
        mul_routed_weight=False,
        top_k=1,
        config=config,
        compute_type=tl.bfloat16,
        use_fp8_w8a8=False,
        use_int8_w8a8=False,
        use_int8_w8a16=False,
        use_int4_w4a16=False,
        per_channel_quant=False,
    )
    return {"out": request["out"]}


def kernels(machine: Machine) -> list[Kernel]:
    def triton(operation: str, name: str, entry: str, run: Any, **declares: Any) -> Kernel:
        lacks = machine.lacks_triton(80 if name == "bf16" else 89)
        return Kernel(operation, name, "triton", entry, run, lacks, True, "interpreter", declares)

    delta = "causal_conv1d, and the chunked and recurrent gated delta rule"
    return [
        triton("delta", "bf16", delta, recur, features=["drafts"]),
        triton("mla", "bf16", "decode_attention_fwd", attend_latent),
        triton("mla", "fp8", "decode_attention_fwd", attend_latent),
        triton("grouped-gemm", "bf16", "fused_moe_kernel", multiply_groups, takes_output=True),
    ]
