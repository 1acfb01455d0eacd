"""vLLM's kernels. With no GPU, its Triton kernels run in Triton's interpreter."""

import importlib

from quantgate_adapters.kernel import Kernel, Machine


def kernels(machine: Machine) -> list[Kernel]:
    importlib.import_module("vllm")  # its absence is the error to report, and not Triton's
    if not machine.has_gpu:
        from quantgate_adapters import interpreter, vllm_stand_ins

        interpreter.repair()
        vllm_stand_ins.install()

    from quantgate_adapters import vllm_cache, vllm_moe, vllm_weights

    return [
        *vllm_cache.kernels(machine),
        *vllm_weights.kernels(machine),
        *vllm_moe.kernels(machine),
    ]
