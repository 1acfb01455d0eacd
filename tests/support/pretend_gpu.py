"""Runs an adapter as if on a GPU, to check its calls: pretend_gpu.py ADAPTER SM LOG

Tensors stay on the CPU. vLLM's own selection and the libraries' own Python run, with their checks
of shapes and types. Compiled operators keep their real schemas, which PyTorch's dispatcher holds
each call to, and do nothing. So results are wrong, but for XQA's on SM90, and only errors mean
anything. LOG gets the name of each thing that would have reached the GPU.
"""

import contextlib
import functools
import inspect
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "adapters"))
from quantgate_adapters import adapter, server
from quantgate_adapters.kernel import Machine

NAME, SM, LOG = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
CAPABILITY = divmod(SM, 10)
KEPT = []


@functools.cache
def note(name):
    with LOG.open("a") as log:
        log.write(name + "\n")


class Graph:
    def replay(self):
        note("CUDAGraph.replay")


def pretend_torch():
    torch.Tensor.is_cuda = property(lambda _: True)
    torch.cuda.get_device_capability = lambda *_, **__: CAPABILITY
    torch.cuda.get_device_properties = lambda *_, **__: SimpleNamespace(
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        multi_processor_count=132,
        is_integrated=False,
        name="pretend",
        shared_memory_per_block_optin=232448,
        total_memory=80 << 30,
    )
    torch.cuda.synchronize = lambda *_: None
    torch.cuda.current_stream = mock.MagicMock()
    torch.cuda.Event = mock.MagicMock()
    torch.cuda.current_device = lambda: 0
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.CUDAGraph = Graph
    torch.cuda.graph = torch.cuda.device = contextlib.nullcontext
    for name in ("empty", "zeros"):
        real = getattr(torch, name)
        setattr(torch, name, functools.partial(without_pinning, real))


def without_pinning(real, *arguments, pin_memory=False, **options):
    return real(*arguments, **options)


def hold_to_schemas(namespace, results):
    """Gives each operator a CPU kernel that returns results[name](*arguments), or nothing."""
    library = torch.library.Library(namespace, "IMPL")
    KEPT.append(library)
    for name, result in results.items():

        def kernel(*arguments, name=name, result=result, **options):
            note(f"{namespace}::{name}")
            return result(*arguments, **options) if result else None

        library.impl(name, kernel, "CPU")


def hold_to_signature(owner, name, result=None):
    signature = inspect.signature(getattr(owner, name))

    def stand_in(*arguments, **options):
        signature.bind(*arguments, **options)
        note(name)
        return result(*arguments, **options) if result else None

    setattr(owner, name, stand_in)


def first_experts(scores, _groups, _top_groups, top_k, *_):
    return torch.ones(len(scores), top_k), torch.arange(top_k).repeat(len(scores), 1).int()


def pretend_vllm():
    import vllm.platforms
    from vllm.platforms import cuda
    from vllm.platforms.interface import DeviceCapability

    platform = cuda.CudaPlatform
    platform.get_device_capability = classmethod(lambda *_, **__: DeviceCapability(*CAPABILITY))
    platform.get_device_name = classmethod(lambda *_, **__: "pretend")
    vllm.platforms.current_platform = platform()

    import vllm._custom_ops
    import vllm.utils.flashinfer
    from triton.runtime.jit import JITFunction

    vllm.utils.flashinfer.has_nvidia_artifactory = lambda: (
        "NO_CUBINS" not in os.environ
    )  # it would ask the network
    JITFunction.run = lambda self, *_, **__: note("triton " + self.__name__)
    nothing = dict.fromkeys
    hold_to_schemas("_C_cache_ops", nothing(["reshape_and_cache_flash"]))
    hold_to_schemas(
        "_C",
        nothing(
            [
                "scaled_fp4_quant.out",
                "static_scaled_fp8_quant",
                "dynamic_per_token_scaled_fp8_quant",
                "per_token_group_fp8_quant",
                "cutlass_scaled_fp4_mm",
                "cutlass_scaled_mm",
                "silu_and_mul",
                "get_cutlass_moe_mm_data",
                "scaled_fp4_experts_quant",
                "cutlass_fp4_group_mm",
                "silu_and_mul_scaled_fp4_experts_quant",
            ]
        ),
    )
    hold_to_schemas(
        "_moe_C",
        nothing(["topk_softmax", "topk_sigmoid", "moe_sum", "moe_align_block_size", "shuffle_rows"])
        | {"grouped_topk": first_experts},
    )
    import vllm.vllm_flash_attn
    from vllm.model_executor.layers.fused_moe import fused_moe

    hold_to_schemas("vllm", {"fused_experts": fused_moe.fused_experts_op})

    def four_tensors(q, *_, **__):
        return [q.clone() for _ in range(4)]

    hold_to_schemas("_vllm_fa2_C", {"varlen_fwd": lambda q, *_: four_tensors(q)[:2]})
    hold_to_schemas("_vllm_fa3_C", {"fwd": lambda q, *_: tuple(four_tensors(q))})


class Module:
    """Stands in for one that FlashInfer would compile."""

    def __init__(self, name):
        self.name = name

    def __getattr__(self, function):
        def call(*_, **__):
            note(f"{self.name}.{function}")
            return mock.MagicMock()

        return call


def with_hoppers_rounding(real):
    """XQA on SM90 rounds the queries, and the softmax weights times 448, to E4M3. Causal
    attention on an FP8 cache is computed so, which gives the error that was measured on an H200."""

    def e4m3(values):
        return values.to(torch.float8_e4m3fn).float()

    @functools.wraps(real)
    def call(*, query, kv_cache, block_tables, seq_lens, out, **options):
        real(
            query=query,
            kv_cache=kv_cache,
            block_tables=block_tables,
            seq_lens=seq_lens,
            out=out,
            **options,
        )
        assert query.dtype == torch.bfloat16
        count = options["q_len_per_req"]
        starts = options.get("q_cu_seq_lens")
        for i, length in enumerate(seq_lens.tolist()):
            rows = (
                slice(i * count, (i + 1) * count) if starts is None else slice(*starts[i : i + 2])
            )
            k, v = (side.float()[block_tables[i]].flatten(0, 1)[:length] for side in kv_cache)
            k, v = (side.repeat_interleave(query.shape[1] // k.shape[1], 1) for side in (k, v))
            logits = torch.einsum("qhd,khd->hqk", e4m3(query[rows]), k) * options["bmm1_scale"]
            is_seen = torch.ones(logits.shape[1:]).tril(length - logits.shape[1]).bool()
            if options["window_left"] >= 0:
                is_seen = is_seen.triu(length - logits.shape[1] - options["window_left"])
            logits = logits.where(is_seen, -torch.inf)
            weights = (logits - logits.amax(-1, keepdim=True)).exp()
            shares = e4m3(448 * weights) / 448 / weights.sum(-1, keepdim=True)
            out[rows] = torch.einsum("hqk,khd->qhd", shares, v) * options["bmm2_scale"]

    return call


def pretend_flashinfer():
    import flashinfer
    from flashinfer import decode, fused_moe, page, prefill

    if NAME == "flashinfer" and SM == 90:
        decode.xqa_batch_decode_with_kv_cache = with_hoppers_rounding(
            decode.xqa_batch_decode_with_kv_cache
        )

    xqa = sys.modules["flashinfer.xqa"]
    for owner, getter in [
        (page, "get_page_module"),
        (prefill, "get_batch_prefill_module"),
        (decode, "get_batch_prefill_module"),
        (prefill, "get_trtllm_gen_fmha_module"),
        (decode, "get_trtllm_gen_fmha_module"),
        (xqa, "get_xqa_module"),
    ]:
        assert hasattr(owner, getter), getter
        setattr(owner, getter, lambda *_, name=getter[4:-7], **__: Module(name))
    for module in [one for name, one in sys.modules.items() if name.startswith("flashinfer")]:
        for name, answer in [("get_compute_capability", CAPABILITY), ("device_support_pdl", False)]:
            if name in vars(module):
                setattr(module, name, lambda *_, answer=answer, **__: answer)

    def fp4_outputs(x, *_, is_sf_swizzled_layout=True, **__):
        rows, groups = len(x), x.shape[1] // 16
        if is_sf_swizzled_layout:
            rows, groups = -(-rows // 128) * 128, -(-groups // 4) * 4
        return torch.zeros(len(x), x.shape[1] // 2).byte(), torch.zeros(rows, groups).byte()

    hold_to_signature(flashinfer, "fp4_quantize", fp4_outputs)
    hold_to_signature(flashinfer.quantization.fp4_quantization, "fp4_quantize", fp4_outputs)
    hold_to_signature(flashinfer, "mm_fp4")
    hold_to_signature(fused_moe, "cutlass_fused_moe")


def pretend():
    os.environ.update(TORCHDYNAMO_DISABLE="1", CUDA_VISIBLE_DEVICES="")
    pretend_torch()
    if NAME == "vllm":
        pretend_vllm()
    pretend_flashinfer()
    return Machine(torch.device("cpu"), SM, "pretend")


adapter.find_machine = pretend
server.serve(NAME)
