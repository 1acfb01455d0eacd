"""Weights come from quantgate, which dequantizes them. This side opens no file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

# Sends a request, and gives the reply's fields and bytes.
Ask = Callable[[dict[str, Any]], tuple[dict[str, Any], bytearray]]


class CannotScore(Exception):
    """Its text names the cause and the fix."""


@dataclass
class Matrix:
    name: str
    values: dict[torch.dtype, Tensor]  # as it came, and then in each type that was wanted
    activations: str  # the format that the checkpoint gives its input
    input_scale: float | None  # a global scale, which multiplies
    is_projection: bool
    bias: Tensor | None = None

    def to(self, dtype: torch.dtype) -> Tensor:
        if dtype not in self.values:
            self.values[dtype] = next(iter(self.values.values())).to(dtype)
        return self.values[dtype]


def is_experts(module: nn.Module) -> bool:
    return hasattr(module, "has_gate") and hasattr(module, "is_transposed")


def expert_parts(module: Any) -> list[str]:
    return ["gate_proj", "up_proj", "down_proj"][0 if module.has_gate else 1 :]


def own_tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    yield from module.named_parameters(recurse=False)
    for name, buffer in module.named_buffers(recurse=False):
        if name not in module._non_persistent_buffers_set:
            yield name, buffer


def stored_name(module_name: str, tensor_name: str) -> str:
    return module_name if tensor_name == "weight" else f"{module_name}.{tensor_name}"


def names_in(name: str, module: Any) -> Iterator[str]:
    """Those of its own tensors, as quantgate is asked for them."""
    if not is_experts(module):
        yield from (stored_name(name, own) for own, _ in own_tensors(module))
        return
    for expert in range(len(module.down_proj)):
        for part in expert_parts(module):
            yield f"{name}.{expert}.{part}"
            if module.has_bias:
                yield f"{name}.{expert}.{part}.bias"


@dataclass
class Weights:
    ask: Ask
    device: torch.device
    matrices: dict[nn.Module, Matrix] = field(default_factory=dict)
    experts: dict[nn.Module, list[list[Matrix]]] = field(default_factory=dict)

    def fetch(self, **request: Any) -> tuple[dict[str, Any], Tensor]:
        fields, payload = self.ask(request)
        dtype = torch.bfloat16 if fields["is_bf16"] else torch.float32
        values = torch.frombuffer(payload, dtype=dtype).view(-1, fields["columns"])
        return fields, values.to(self.device)

    def slices(self, name: str) -> Iterator[tuple[int, Matrix]]:
        """A few MiB of rows at a time, each with the number of its first."""
        first, rows = 0, 1
        while first < rows:
            fields, values = self.fetch(weight=name, first=first)
            about = (fields[key] for key in ("activations", "input_scale", "is_projection"))
            yield first, Matrix(name, {values.dtype: values}, *about)
            first, rows = first + len(values), fields["rows"]

    def matrix(self, name: str) -> Matrix:
        first, *rest = (one for _, one in self.slices(name))
        if rest:
            whole = torch.cat([next(iter(one.values.values())) for one in (first, *rest)])
            first.values = {whole.dtype: whole}
        return first

    def tensor(self, name: str) -> Tensor:
        return self.matrix(name).to(torch.float32)

    def load(self, name: str, module: Any) -> None:
        if is_experts(module):
            self.experts[module] = [
                [self.expert(f"{name}.{expert}.{part}", module) for part in expert_parts(module)]
                for expert in range(len(module.down_proj))
            ]
            return
        for own, empty in list(own_tensors(module)):
            matrix = self.matrix(stored_name(name, own))
            is_linear = own == "weight" and isinstance(module, nn.Linear)
            values = next(iter(matrix.values.values())) if is_linear else matrix.to(torch.float32)
            if values.numel() != empty.numel() or (is_linear and values.shape != empty.shape):
                raise CannotScore(
                    f"{matrix.name} is {list(values.shape)}, and the config makes it "
                    f"{list(empty.shape)}; run quantgate checkpoint on the model"
                )
            if is_linear:
                self.matrices[module] = matrix
            put(module, own, values.view(empty.shape))
        if module in self.matrices:
            self.matrices[module].bias = module.bias

    def expert(self, name: str, module: Any) -> Matrix:
        matrix = self.matrix(name)
        matrix.bias = self.tensor(f"{name}.bias").flatten() if module.has_bias else None
        return matrix

    def unload(self, layer: nn.Module) -> None:
        for module in layer.modules():
            self.matrices.pop(module, None)
            self.experts.pop(module, None)
            for own, values in list(own_tensors(module)):
                put(module, own, values.to("meta"))


def put(module: nn.Module, name: str, values: Tensor) -> None:
    is_parameter = name in module._parameters
    setattr(module, name, nn.Parameter(values, requires_grad=False) if is_parameter else values)
