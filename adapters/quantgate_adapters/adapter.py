"""One library's kernels, declared and called."""

import importlib
import importlib.metadata
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save

from quantgate_adapters.kernel import Kernel, Machine, Request, UnsupportedError

DISTRIBUTIONS = {
    "vllm": ["vllm", "flashinfer-python", "triton"],
    "flashinfer": ["flashinfer-python"],
    "compressed-tensors": ["compressed-tensors"],
    "modelopt": ["nvidia-modelopt"],
    "torchao": ["torchao"],
}
NVIDIA_DRIVER = Path("/proc/driver/nvidia")
# Anything else is raised ahead of the launch, by a check of what we passed.
KERNEL_ERROR = re.compile("illegal (memory|instruction)|misaligned addr|device-side|launch fail")


def misses_the_gpu(name: str) -> bool:
    """Whether the interpreter would stand in, unasked, for the kernels that serve here."""
    if os.environ.get("TRITON_INTERPRET") == "1" or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    serves = name in {"vllm", "flashinfer"}
    return serves and NVIDIA_DRIVER.exists() and not torch.cuda.is_available()


def find_machine() -> Machine:
    if os.environ.get("TRITON_INTERPRET") == "1" or not torch.cuda.is_available():
        # Unless the second is set and empty, vLLM turns Triton off.
        os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="", TORCHDYNAMO_DISABLE="1")
        return Machine(torch.device("cpu"), sm=0, name="none")
    major, minor = torch.cuda.get_device_capability()
    return Machine(torch.device("cuda"), 10 * major + minor, torch.cuda.get_device_name())


def version_of(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def gpu_is_usable() -> bool:
    """After an illegal address, every later call of the process fails too."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def fix_for(error: Exception) -> str | None:
    """What to do about an error that is not the kernel's fault. None if it may be."""
    if isinstance(error, torch.OutOfMemoryError):
        return "free 1 GiB of the GPU, which a running server takes nearly all of"
    if isinstance(error, FileNotFoundError) or "Ninja build failed" in str(error):
        return "the kernel could not be compiled, so check nvcc and ninja in that environment"
    if KERNEL_ERROR.search(str(error)):
        return None
    return "the adapter does not fit this version; docs/limits.md names those that it has met"


class Adapter:
    def __init__(self, name: str) -> None:
        self.name = name
        self.machine = find_machine()
        module = importlib.import_module(f"quantgate_adapters.{name.replace('-', '_')}_adapter")
        self.kernels: list[Kernel] = module.kernels(self.machine)

    def declaration(self) -> dict[str, Any]:
        settings = {name: version_of(name) for name in [*DISTRIBUTIONS[self.name], "torch"]}
        settings["python"] = sys.executable
        settings["gpu"] = self.machine.describe()
        kernels = [kernel.declaration(self.machine) for kernel in self.kernels]
        return {"settings": settings, "kernels": kernels}

    def answer(self, fields: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        wanted = (fields["operation"], fields["format"], fields["kernel"])
        kernel = next(
            one for one in self.kernels if (one.operation, one.format, one.name) == wanted
        )
        try:
            # Cloning aligns each tensor as an allocator does, which kernels take for granted.
            tensors = {
                name: tensor.to(self.machine.device, copy=True)
                for name, tensor in load(payload).items()
            }
            with torch.no_grad():
                results = kernel.run(Request(fields, tensors))
            return {}, save({name: one.cpu().contiguous() for name, one in results.items()})
        except UnsupportedError as reason:
            return {"unsupported": str(reason)}, b""
        except Exception as error:
            traceback.print_exc()
            restart = self.machine.has_gpu and not gpu_is_usable()
            if not restart and (fix := fix_for(error)):
                return {"cannot_run": f"{type(error).__name__}: {str(error)[:300]}; {fix}"}, b""
            return {"error": f"{type(error).__name__}: {error}", "restart": restart}, b""
