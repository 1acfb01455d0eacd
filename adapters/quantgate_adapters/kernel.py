"""What every adapter is made of. docs/adapter-protocol.md gives the fields' meanings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

FP8 = torch.float8_e4m3fn
Tensors = dict[str, torch.Tensor]
Json = dict[str, Any]

FP8_BY_TOKEN: Json = {"format": "fp8", "scale_rule": "fp32", "group_size": 0}
FP8_BY_128: Json = {"format": "fp8", "scale_rule": "fp32", "group_size": 128}


class UnsupportedError(Exception):
    """The kernel does not take this request, which skips its case."""


@dataclass(frozen=True)
class Machine:
    device: torch.device
    sm: int  # 90 for compute capability 9.0, and 0 with no GPU
    name: str
    missing: str | None = None  # why the library's compiled kernels cannot run, whatever the GPU

    @property
    def has_gpu(self) -> bool:
        return self.sm > 0

    @property
    def runs_compiled(self) -> bool:
        return self.has_gpu and not self.missing

    @property
    def major(self) -> int:
        return self.sm // 10

    def describe(self) -> str:
        return f"{self.name}, SM{self.sm}" if self.has_gpu else "none, so no GPU code runs"

    def lacks(self, least_sm: int, majors: Sequence[int] = ()) -> str | None:
        """Why a compiled kernel cannot run here, if it cannot."""
        if not self.has_gpu:
            return "it needs a GPU"
        if self.sm >= least_sm and (not majors or self.major in majors):
            return self.missing
        wanted = " or ".join(f"SM{major}x" for major in majors) or f"SM{least_sm} or later"
        return f"it needs {wanted}, and this GPU is SM{self.sm}"

    def lacks_triton(self, least_sm: int) -> str | None:
        return self.lacks(least_sm) if 0 < self.sm < least_sm else None


@dataclass
class Request:
    fields: Json
    tensors: Tensors

    def __getitem__(self, name: str) -> Any:
        return self.tensors[name] if name in self.tensors else self.fields[name]

    def scalar(self, value: float) -> torch.Tensor:
        """One FP32 value, on the tensors' device."""
        device = next(iter(self.tensors.values())).device
        return torch.tensor([value], dtype=torch.float32, device=device)

    def tiles(self, name: str) -> torch.Tensor:
        """A matrix's 128x4 scale tiles, shaped [padded rows, padded columns] as GEMMs take them."""
        padded_rows = -(-self.tensors[f"{name}.elements"].shape[-2] // 128) * 128
        return self.tensors[f"{name}.scales"].view(FP8).unflatten(-1, (padded_rows, -1))

    def block_scales(self, name: str) -> torch.Tensor:
        """A matrix's FP32 scales, one for each 128x128 block."""
        blocks = -(-self.tensors[f"{name}.elements"].shape[-2] // 128)
        return self.tensors[f"{name}.global"].unflatten(-1, (blocks, -1))


@dataclass
class Kernel:
    operation: str
    format: str
    name: str
    entry: str
    run: Callable[[Request], Tensors]
    unsupported: str | None = None
    default: bool = True
    on_host: str = "cpu"  # what runs it where there is no GPU
    declares: Json = field(default_factory=dict)

    def declaration(self, machine: Machine) -> Json:
        return {
            "operation": self.operation,
            "format": self.format,
            "name": self.name,
            "entry": self.entry,
            "runs_on": "gpu" if machine.has_gpu else self.on_host,
            "unsupported": self.unsupported,
            "default": self.default,
            **self.declares,
        }


def multiples(**units: int) -> Json:
    return {size: {"multiple_of": unit} for size, unit in units.items()}


def quantized(
    elements: torch.Tensor,
    scales: torch.Tensor | None = None,
    global_scales: torch.Tensor | None = None,
) -> Tensors:
    """A quantizer's reply."""
    reply = {"weights.elements": elements.contiguous().view(torch.uint8)}
    if scales is not None:
        reply["weights.scales"] = scales.contiguous().view(torch.uint8)
    if global_scales is not None:
        reply["weights.global"] = global_scales.float().reshape(-1)
    return reply
