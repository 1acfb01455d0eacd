"""vLLM's kernels. With no GPU, its Triton kernels run in Triton's interpreter."""

import importlib
import importlib.util
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from quantgate_adapters.kernel import Kernel, Machine


def is_sources_only() -> bool:
    """As in the pack of scripts/gpu-pack. Operators that are there and do not load are an error."""
    spec = importlib.util.find_spec("vllm")
    folders = (spec and spec.submodule_search_locations) or []
    return not any(any(Path(folder).glob("_C*.so")) for folder in folders)


def kernels(machine: Machine) -> list[Kernel]:
    if machine.has_gpu and is_sources_only():
        machine = replace(machine, missing="this copy of vLLM has no compiled operators")
        # vLLM's CUDA platform imports them first of all.
        sys.modules["vllm._C_stable_libtorch"] = ModuleType("vllm._C_stable_libtorch")
    importlib.import_module("vllm")  # its absence is the error to report, and not Triton's
    if not machine.runs_compiled:
        from quantgate_adapters import vllm_stand_ins

        if not machine.has_gpu:
            from quantgate_adapters import interpreter

            interpreter.repair()
            vllm_stand_ins.for_the_gpu()
        vllm_stand_ins.for_compiled_operators()

    from quantgate_adapters import vllm_cache, vllm_layers, vllm_moe, vllm_weights

    return [
        *vllm_cache.kernels(machine),
        *vllm_weights.kernels(machine),
        *vllm_moe.kernels(machine),
        *vllm_layers.kernels(machine),
    ]
