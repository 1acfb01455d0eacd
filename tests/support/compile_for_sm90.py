"""Takes a pack's Python backends as far towards an H100 as they go without one.

compile_for_sm90.py PACK [RUN...], which scripts/gpu-rehearse runs.

NVML and torch.cuda answer as an H100 would, and tensors stay on the CPU. Triton compiles each
kernel to SM90 machine code, and launches nothing. nvcc compiles FlashInfer's writer, and finds the
headers of its readers, which take minutes to compile. So results are wrong, and only errors count.
"""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
NAME, SHARED_MEMORY = "NVIDIA H100 80GB HBM3", 232448

# For each run: the checks that reach its kernels, and what must get compiled. None: it is skipped.
CASES = {
    "vllm-triton-fp8": (
        "kv-write/fp8/slots attention/fp8/output attention/fp8/sinks attention/fp8/graph",
        ["reshape_and_cache_kernel_flash", "kernel_unified_attention", "reduce_segments"],
    ),
    "vllm-triton-weights": (
        "quantize/fp8-block/codes gemm/fp8-block/repeat moe/*/activation moe/bf16/routing",
        ["_per_token_group_quant_fp8", "block_scaled_mm", "fused_moe_kernel"],
    ),
    "vllm-triton-fp8-gemm": ("gemm/fp8/repeat", ["scaled_mm_kernel"]),
    "vllm-triton-e5m2": ("kv-write/fp8-e5m2/codes", ["reshape_and_cache_kernel_flash"]),
    "vllm-triton-bf16": ("kv-write/bf16/slots attention/bf16/output", ["unified_attention"]),
    "vllm-triton-queries": ("attention/fp8/output", ["kernel_unified_attention"]),
    "flashinfer-append": ("kv-write/nvfp4/slots", ["page"]),
    "flashinfer-fa2-nvfp4": ("attention/nvfp4/output", ["batch_prefill"]),
    "flashinfer-mismatch": ("kv-pair/nvfp4/*", None),
    "flashinfer-xqa": ("attention/fp8/output", ["xqa"]),
    "flashinfer-trtllm-gen": ("attention/*", None),
}


def note(name):
    with Path(os.environ["COMPILED"]).open("a") as log:
        log.write(name + "\n")


def pretend_torch():
    import torch
    import torch._dynamo  # it would ask the real driver

    to = torch.Tensor.to
    torch.Tensor.to = lambda self, *arguments, **options: to(
        self, *("cpu" if one == torch.device("cuda") else one for one in arguments), **options
    )
    for name in ("empty", "zeros"):
        real = getattr(torch, name)
        setattr(torch, name, lambda *sizes, f=real, pin_memory=False, **rest: f(*sizes, **rest))
    torch.Tensor.is_cuda = property(lambda _: True)
    cuda = torch.cuda
    cuda.is_available = lambda: True
    cuda.device_count = lambda: 1
    cuda.current_device = lambda: 0
    cuda.get_device_name = lambda *_: NAME
    cuda.get_device_capability = lambda *_, **__: (9, 0)
    cuda.get_device_properties = lambda *_, **__: SimpleNamespace(
        major=9,
        minor=0,
        name=NAME,
        multi_processor_count=132,
        is_integrated=False,
        shared_memory_per_block_optin=SHARED_MEMORY,
        total_memory=80 << 30,
    )
    cuda.synchronize = lambda *_: None
    cuda.is_current_stream_capturing = lambda: False
    cuda.current_stream = cuda.Event = cuda.CUDAGraph = mock.MagicMock()
    cuda.graph = cuda.device = contextlib.nullcontext


def pretend_triton():
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver
    from triton.runtime.jit import JITFunction

    pretended = mock.MagicMock()
    pretended.get_current_target = lambda: GPUTarget("cuda", 90, 32)
    driver.set_active(pretended)
    run = JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        kernel = run(self, *arguments, warmup=True, **options)
        assert kernel.asm["cubin"] and kernel.metadata.shared <= SHARED_MEMORY, self.__name__
        note(self.__name__)

    JITFunction.run = compile_only


def pretend_vllm():
    """As its modules are imported, so that vLLM's own code chooses the platform."""
    import torch

    execute = SourceFileLoader.exec_module

    def exec_module(loader, module):
        execute(loader, module)
        if module.__name__ == "vllm.third_party.pynvml":
            module.nvmlInit = module.nvmlShutdown = lambda: None
            module.nvmlDeviceGetCount = lambda: 1
            module.nvmlDeviceGetHandleByIndex = lambda index: index
            module.nvmlDeviceGetCudaComputeCapability = lambda _: (9, 0)
            module.nvmlDeviceGetName = lambda _: NAME
        if module.__name__.endswith("fused_moe.fused_moe"):  # registered for CUDA tensors only
            torch.library.register_kernel("vllm::fused_experts", "cpu", module.fused_experts_op)

    SourceFileLoader.exec_module = exec_module


def pretend_flashinfer():
    import flashinfer.utils
    from flashinfer.jit import core

    def build(spec):
        if spec.name == "page":
            spec.build()
        else:
            entries = spec.get_compile_commands()
            # Most of a module's files are one template's, so the first and the last few will do.
            for entry in entries[:1] + entries[1:][-3:]:
                words = shlex.split(entry["command"])
                del words[words.index("-o") : words.index("-o") + 2]
                words[words.index("-c")] = "-M"
                subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        note(spec.name)
        return mock.MagicMock()

    core.JitSpec.build_and_load = build
    for module in [one for name, one in sys.modules.items() if name.startswith("flashinfer")]:
        for name, answer in [("get_compute_capability", (9, 0)), ("device_support_pdl", True)]:
            if name in vars(module):
                setattr(module, name, lambda *_, answer=answer, **__: answer)
    assert flashinfer.utils.get_compute_capability(None) == (9, 0)


def be_python(program, backend):
    """As quantgate starts an adapter: python -c PROGRAM BACKEND."""
    with contextlib.redirect_stdout(sys.stderr):
        pretend_torch()
        pretend_triton()
        pretend_vllm() if backend == "vllm" else pretend_flashinfer()
    sys.argv = ["-c", backend]
    exec(program, {"__name__": "__main__"})


def main(pack, *names):
    sys.path.insert(0, str(ROOT / "scripts"))
    import gpu_checks

    python = shlex.join([sys.executable, __file__])
    options = SimpleNamespace(host=True, python=python, pack=Path(pack))
    setup = gpu_checks.set_up(options, gpu_checks.STEPS)
    runs = {run.name: run for step in gpu_checks.STEPS for run in step.runs}
    out, failed = Path(os.environ["OUT"]), False
    for name in names or CASES:
        only, kernels = CASES[name]
        log = out / f"{name}.compiled"
        log.write_text("")
        (out / f"{name}.json.journal").unlink(missing_ok=True)
        setup.environment["COMPILED"] = str(log)
        # A cause turns the shrinking off.
        run = replace(runs[name], only=only, cause="none")
        outcome, text = gpu_checks.probe(run, setup, out, time.monotonic() + 1800)
        if kernels is None:
            problems = [] if outcome == gpu_checks.SKIPPED else [text]
        else:
            problems = [f"no {one}" for one in kernels if one not in log.read_text()]
            for check in json.loads((out / f"{name}.json").read_text())["checks"]:
                if check["verdict"] == "error" or "broken" in check["evidence"]:
                    problems.append(f"{check['id']}: {check['summary'][:200]}")
            text = " ".join(sorted({one[:40] for one in log.read_text().split()}))
        word = "WRONG" if problems else "compiled" if kernels else "skipped"
        print(f"{word:8} {name:24} {'; '.join(problems) or text}", flush=True)
        failed |= bool(problems)
    return failed


if sys.argv[1] == "-c":
    be_python(*sys.argv[2:])
else:
    sys.exit(main(*sys.argv[1:]))
