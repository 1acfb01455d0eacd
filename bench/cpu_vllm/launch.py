"""The `vllm` command. Its arguments, API server, scheduler, metrics and log are vLLM's own."""

import gc
import os
import sys
from pathlib import Path
from typing import Any

DEFAULTS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for the weights
    "TOKENIZERS_PARALLELISM": "false",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # the worker lives in the engine's process
    "VLLM_CPU_CI_ENV": "1",  # no warm-up
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_CACHE_ROOT": str(Path(sys.prefix) / "cache"),
    # Nothing leaves the machine, and nothing listens beyond it.
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
# vLLM's own default is nine tenths of the machine's memory.
CACHE_BYTES = 512 << 20


def prepare() -> None:
    """Must run before vLLM is imported."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    import torch

    # vLLM picks its kernels by these, and every machine is to run the same ones.
    for feature in ("avx512", "avx512_bf16", "amx_tile", "amx_fp16"):
        setattr(torch.cpu, f"_is_{feature}_supported", lambda: False)


def adapt_platform() -> None:
    from vllm.model_executor.models import registry
    from vllm.platforms.cpu import CpuPlatform

    # A second interpreter takes as long to import vLLM as the first did. Both of vLLM's are there
    # to keep CUDA out of the parent, so here one runs in place and the other is forked.
    registry._run_in_subprocess = lambda inspect: inspect()
    update_config = CpuPlatform.check_and_update_config

    def update(config: Any) -> None:
        if config.parallel_config.worker_cls == "auto":
            config.parallel_config.worker_cls = "cpu_vllm.worker.Worker"
        update_config(config)
        if config.cache_config.kv_cache_memory_bytes is None:
            config.cache_config.kv_cache_memory_bytes = CACHE_BYTES
        os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"

    CpuPlatform.check_and_update_config = staticmethod(update)


def main() -> None:
    sys.dont_write_bytecode = False  # the first start compiles what it imports, for the rest
    gc.disable()  # the imports make millions of objects, and no garbage
    prepare()
    from vllm.entrypoints.cli.main import main as run_vllm

    adapt_platform()
    if sys.argv[1:2] == ["serve"]:
        import vllm.entrypoints.cli.serve  # noqa: F401
    gc.freeze()
    gc.enable()
    run_vllm()
