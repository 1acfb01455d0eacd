"""vLLM's KV-cache writers and readers. The defaults are its choice at head size 128."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace

import torch
from vllm import _custom_ops as ops
from vllm.platforms import current_platform
from vllm.v1.attention.backends.triton_attn import TritonAttentionBackend, TritonAttentionImpl
from vllm.v1.attention.ops.triton_reshape_and_cache_flash import triton_reshape_and_cache_flash

from quantgate_adapters import flashinfer_cache
from quantgate_adapters.kernel import Json, Kernel, Machine, Request, Tensors
from quantgate_adapters.pages import Pages
from quantgate_adapters.reader import Reader, attend

KV_CACHE_DTYPES = {"nvfp4": "nvfp4", "fp8": "fp8", "fp8-e5m2": "fp8_e5m2", "bf16": "auto"}
WRITER_FEATURES = ["some_slots", "negative_slots", "far_pages"]
SPLITS = 16
LONGEST_INTERPRETED = 4200  # keys; the interpreter takes about a second for each thousand


def write_with(writer: Callable[..., None], request: Request) -> Tensors:
    pages = Pages(request)
    sides = pages.data
    if pages.is_nvfp4:
        # The writer takes each side whole, and finds its scales itself.
        whole = pages.memory.unflatten(-1, (*pages.rows, -1))
        sides = (whole[:, 0], whole[:, 1])
    elif request["format"] != "bf16":
        sides = (sides[0].view(torch.uint8), sides[1].view(torch.uint8))
    writer(
        request["k"],
        request["v"],
        pages.by_token(sides[0]),
        pages.by_token(sides[1]),
        pages.slots(request),
        KV_CACHE_DTYPES[request["format"]],
        pages.k_scale,
        pages.v_scale,
    )
    return pages.reply()


class NoneUnlessGiven(SimpleNamespace):
    def __getattr__(self, _: str) -> None:
        return None


def has_a_side_axis() -> bool:
    """Before vLLM 0.26, the Triton backend's cache is [pages, K and V, tokens, heads, size]."""
    shape_of = getattr(TritonAttentionBackend, "get_kv_cache_shape", None)
    return shape_of is not None and len(shape_of(1, 16, 1, 64)) == 5


class TritonReader(Reader):
    """Goes through the backend's own forward(), so the cache's type is what vLLM makes of it."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.backend = TritonAttentionImpl(
            request["q_heads"],
            request["head_size"],
            request["scale"],
            request["kv_heads"],
            alibi_slopes=None,
            sliding_window=request["window"] or None,
            kv_cache_dtype=KV_CACHE_DTYPES[request["format"]],
            logits_soft_cap=request["soft_cap"],
            sinks=self.sinks,
        )
        self.layer = SimpleNamespace(
            _q_scale=request.scalar(1), _k_scale=self.pages.k_scale, _v_scale=self.pages.v_scale
        )
        if has_a_side_axis():
            self.cache = self.pages.memory.movedim(3, 1)
        else:
            self.cache = self.pages.by_token(self.pages.memory.flatten(-2)).transpose(1, 2)
        if request["format"] == "bf16":
            self.cache = self.cache.view(torch.bfloat16)
        rows = 128 // request["kv_heads"]
        splits = torch.empty(rows, request["q_heads"], SPLITS, device=self.q.device)
        # Splitting multiplies the interpreter's work, so there only long calls are offered it.
        may_split = self.q.is_cuda or request["keys"] > 257
        self.metadata = NoneUnlessGiven(
            num_actual_tokens=request["tokens"],
            query_start_loc=self.query_starts,
            max_query_len=request["queries"],
            seq_lens=self.lengths,
            max_seq_len=request["keys"],
            block_table=self.page_table,
            causal=request["causal"],
            use_cascade=False,
            seq_threshold_3D=rows if may_split else None,
            num_par_softmax_segments=SPLITS,
            softmax_segm_output=splits.new_empty(*splits.shape, request["head_size"]),
            softmax_segm_max=splits,
            softmax_segm_expsum=torch.empty_like(splits),
        )

    def launch(self) -> None:
        self.backend.forward(
            self.layer, self.queries(), None, None, self.cache, self.metadata, self.out
        )


class FlashAttentionReader(Reader):
    def launch(self) -> None:
        from vllm.v1.attention.backends import fa_utils

        request, pages = self.request, self.pages
        by_head = (request["sequences"], request["kv_heads"])
        fa_utils.flash_attn_varlen_func(
            q=self.queries(),
            k=pages.by_token(pages.data[0]),
            v=pages.by_token(pages.data[1]),
            out=self.out,
            cu_seqlens_q=self.query_starts,
            max_seqlen_q=request["queries"],
            seqused_k=self.lengths,
            max_seqlen_k=request["keys"],
            softmax_scale=request["scale"],
            causal=request["causal"],
            window_size=[self.window_left, 0] if request["window"] else None,
            block_table=self.page_table,
            softcap=request["soft_cap"],
            q_descale=torch.ones_like(pages.k_scale).expand(by_head),
            k_descale=pages.k_scale.expand(by_head),
            v_descale=pages.v_scale.expand(by_head),
            s_aux=None if self.sinks is None else self.sinks.to(self.q.dtype),
            fa_version=fa_utils.get_flash_attn_version(head_size=request["head_size"]),
        )


def serving_backend(machine: Machine, format_name: str) -> str:
    """vLLM's own choice for this GPU, as in --attention-backend; or else why it has none."""
    if not machine.runs_compiled:
        return (machine.missing or "it needs a GPU") if format_name == "nvfp4" else "TRITON_ATTN"
    from vllm.v1.attention.selector import AttentionSelectorConfig

    config = AttentionSelectorConfig(128, torch.bfloat16, KV_CACHE_DTYPES[format_name], None)
    try:
        path: str = current_platform.get_attn_backend_cls(None, config)
    except ValueError:
        return f"vLLM has no attention backend for {format_name} on SM{machine.sm}"
    module = path.split(".")[-2].upper()
    known = module in ("FLASH_ATTN", "FLASHINFER", "TRITON_ATTN")
    return module if known else f"vLLM would serve with {module}, which has no adapter"


def appends_through_flashinfer() -> bool:
    """From vLLM 0.32, readers that take linear V scales get FlashInfer's writer."""
    from vllm.v1.attention.backends import flashinfer

    return bool(getattr(flashinfer, "_nvfp4_kv_on_fa2", lambda: False)())


def decodes_by_trtllm(machine: Machine) -> bool:
    """That is XQA or trtllm-gen. It depends on the version, and on whether cubins can be had."""
    if not machine.runs_compiled:
        return False
    from vllm.utils.flashinfer import supports_trtllm_attention

    return bool(supports_trtllm_attention(is_prefill=False))


def triton_kernels(machine: Machine, name: str, serves: bool) -> list[Kernel]:
    lacks = machine.lacks_triton(80 if name == "bf16" else 89)
    declares: Json = {
        "features": ["window", "soft_cap", "sinks", "non_causal", "far_pages"]
        + ["graph"] * machine.has_gpu,
        "shapes": {} if machine.has_gpu else {"keys": {"max": LONGEST_INTERPRETED}},
        "compiles_each_shape": machine.has_gpu,
        "takes_output": True,
    }
    writer = Kernel(
        "kv-write",
        name,
        "triton",
        "triton_reshape_and_cache_flash",
        lambda request: write_with(triton_reshape_and_cache_flash, request),
        lacks,
        serves,
        "interpreter",
        {"features": WRITER_FEATURES},
    )
    reader = replace(
        writer,
        operation="attention",
        entry="unified_attention",
        run=lambda request: attend(TritonReader(request)),
        declares=declares,
    )
    if name != "fp8":
        return [writer, reader]
    # On CUDA, vLLM quantizes the queries for an E4M3 cache.
    with_fp8_queries = replace(
        reader,
        name="triton-fp8-queries",
        default=serves and machine.has_gpu,
        declares={**declares, "activations": {"format": "fp8"}},
    )
    return [writer, with_fp8_queries, reader]


def flash_attention_kernel(machine: Machine, name: str, serves: bool) -> Kernel:
    features = ["window", "soft_cap", "non_causal", "graph", "far_pages"] + ["sinks"] * (
        machine.major == 9
    )
    return Kernel(
        "attention",
        name,
        "flash-attn",
        "flash_attn_varlen_func",
        lambda request: attend(FlashAttentionReader(request)),
        None if serves else machine.lacks(80, [9] if name == "fp8" else []),
        serves,
        declares={
            "features": features,
            "activations": {"format": "fp8"} if name == "fp8" else None,
            "takes_output": True,
        },
    )


def kernels_for(machine: Machine, name: str) -> list[Kernel]:
    backend = serving_backend(machine, name)
    on_flashinfer = backend == "FLASHINFER"
    reader = flashinfer_cache.as_vllm_serves(machine, name, decodes_by_trtllm(machine))
    appends = name == "nvfp4" and on_flashinfer and appends_through_flashinfer()
    # The native writer is held to the layout of this GPU's reader, whether or not it serves.
    layout = reader.declares["layout"] if on_flashinfer or name == "nvfp4" else {}
    if name == "nvfp4" and machine.major == 10:
        layout = {"order": "HND", "v_scales_swizzled": True}
    native = Kernel(
        "kv-write",
        name,
        "native",
        "reshape_and_cache_flash",
        lambda request: write_with(ops.reshape_and_cache_flash, request),
        machine.lacks(100 if name == "nvfp4" else 80),
        backend == "FLASH_ATTN" or (on_flashinfer and not appends),
        declares={
            "features": WRITER_FEATURES,
            "layout": layout,
        },
    )
    found = [native, replace(reader, default=on_flashinfer)]
    if name == "nvfp4":
        append = flashinfer_cache.append_kernel(machine)
        found.append(replace(append, name="flashinfer", default=appends))
    else:
        found += triton_kernels(machine, name, backend == "TRITON_ATTN")
    if name in ("fp8", "bf16"):
        found.append(flash_attention_kernel(machine, name, backend == "FLASH_ATTN"))
    if not any(kernel.default for kernel in found):
        found += [
            replace(kernel, name="serving", unsupported=backend, default=True)
            for kernel in found[:2]
        ]
    return found


def kernels(machine: Machine) -> list[Kernel]:
    return [kernel for name in KV_CACHE_DTYPES for kernel in kernels_for(machine, name)]
