"""vLLM's CPU worker, with an emulated cache and quicker matrix products.

CACHE_SHIM_FAULT   none (default), swizzle or mild-swizzle, as in bench/cache_shim.cpp, or one of
                   cache.GAINS
CPU_VLLM_MATMUL    packed (default), or stock for vLLM's own

KERNEL_SHIM_ACTIVATIONS   plain (default) or nvfp4
KERNEL_SHIM_FAULT         none (default), or one of matmul.ROUTING_FAULTS
"""

import os
from typing import Any
from unittest import mock

from vllm.v1.worker.cpu_worker import CPUWorker
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

from . import cache, matmul


def chosen(variable: str, *choices: str) -> str:
    value = os.environ.get(variable) or choices[0]
    if value not in choices:
        raise ValueError(f"{variable} cannot be '{value}'; it is one of {', '.join(choices)}")
    return value


def spare_the_generators() -> None:
    """vLLM winds a seeded request's generator back after each chunk of its prefill. A CPU's has no
    offset, so the engine would die."""
    sync = GPUModelRunner._bookkeeping_sync

    def without_generators(self: Any, *arguments: Any, **options: Any) -> Any:
        with mock.patch.object(self.input_batch, "generators", {}):
            return sync(self, *arguments, **options)

    GPUModelRunner._bookkeeping_sync = without_generators


class Worker(CPUWorker):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, *arguments: Any, **options: Any) -> None:
        settings = vllm_config.cache_config
        fault = chosen("CACHE_SHIM_FAULT", "none", "swizzle", "mild-swizzle", *cache.GAINS)
        if settings.cache_dtype != "auto":
            cache.emulate(settings.cache_dtype, fault, settings.kv_cache_dtype_skip_layers)
            # The engine has logged this by now, and the API server has a copy of its own.
            settings.cache_dtype = "auto"
        if chosen("CPU_VLLM_MATMUL", "packed", "stock") == "packed":
            matmul.install_linear()
            if chosen("KERNEL_SHIM_ACTIVATIONS", "plain", "nvfp4") == "nvfp4":
                matmul.round_activations()
            if vllm_config.model_config.is_moe:
                matmul.install_experts(chosen("KERNEL_SHIM_FAULT", "none", *matmul.ROUTING_FAULTS))
        spare_the_generators()
        super().__init__(vllm_config, *arguments, **options)
