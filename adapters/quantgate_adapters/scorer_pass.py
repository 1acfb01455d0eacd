"""One pass through the model: the reference, a twin that rounds, or a fault's replay."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from .scorer_attention import Attention
from .scorer_faults import MECHANISMS
from .scorer_rounding import Format, rotated
from .scorer_weights import Matrix

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Twin:
    """What the engine rounds. Formats go by name, and an empty one is none."""

    dtype: str = "f32"  # of what goes from one kernel to the next
    k: str = ""
    v: str = ""
    sliding: str = ""  # K and V of the sliding layers, if they have their own
    skipped_layers: list[str] = field(default_factory=list)  # numbers, or sliding_window
    query: str = ""
    activations: dict[str, str] = field(default_factory=dict)  # by the checkpoint's format
    projections: str = ""  # in place of those, in every projection
    rotates: bool = False
    interleaves: bool = False  # the two halves of each head of Q and K
    uses_kv_scales: bool = False
    fits_scales: bool = False  # to the values, in place of the checkpoint's
    draw: int = 0


@dataclass
class Fault:
    mechanism: str
    size: float
    layers: list[int] | None = None
    in_decode_only: bool = False
    cache: str = ""
    page: int = 16


def has_quick_bf16(device: torch.device) -> bool:
    return device.type != "cpu" or bool(torch.cpu._is_avx512_bf16_supported())


class Pass:
    def __init__(
        self, fields: dict[str, Any], formats: dict[str, Format], device: torch.device
    ) -> None:
        self.twin = Twin(**fields.get("twin") or {})
        self.fault = Fault(**fields["fault"]) if fields.get("fault") else None
        self.formats = formats
        is_quick = not fields["is_exact"] or self.twin.dtype == "bf16"
        self.product_type = torch.bfloat16 if is_quick and has_quick_bf16(device) else torch.float32
        self.layer: int | None = None
        self.kv_scales = (1.0, 1.0)
        self.last_input: tuple[Tensor, Any, Tensor] | None = None

    def narrow(self, x: Tensor) -> Tensor:
        return x.to(DTYPES[self.twin.dtype]).float()

    def change_at(self, step: str) -> Callable[..., Any] | None:
        fault = self.fault
        if not fault or MECHANISMS[fault.mechanism].step != step:
            return None
        if fault.layers is not None and self.layer not in fault.layers:
            return None
        return lambda *inputs: MECHANISMS[fault.mechanism].change(*inputs, fault.size)

    def rounded(self, x: Tensor, name: str, global_scale: float | None) -> Tensor:
        if not name:
            return x
        if name == "fp8" and global_scale is None:
            name = "fp8-token"
        largest = self.formats[name].largest
        if largest and self.twin.fits_scales:
            global_scale = largest / max(float(x.abs().amax()), 1e-20)
        return self.formats[name].round(x, global_scale if largest and global_scale else 1)

    def project(self, matrix: Matrix, x: Tensor) -> Tensor:
        name = self.twin.activations.get(matrix.activations, "")
        name = (matrix.is_projection and self.twin.projections) or name
        # Q, K and V share an input, and so do gate and up.
        way = (name, matrix.input_scale)
        if not self.last_input or self.last_input[0] is not x or self.last_input[1] != way:
            ready = self.rounded(self.narrow(x), name, matrix.input_scale)
            self.last_input = (x, way, ready.to(self.product_type))
        y = torch.nn.functional.linear(self.last_input[2], matrix.to(self.product_type)).float()
        y = self.narrow(y if matrix.bias is None else y + matrix.bias)
        change = self.change_at("projection")
        return change(matrix.name, y) if change else y

    def cache_formats(self, is_sliding: bool) -> tuple[str, str]:
        twin = self.twin
        if {str(self.layer), "sliding_window" if is_sliding else ""} & {*twin.skipped_layers}:
            return "", ""
        return (twin.sliding,) * 2 if is_sliding and twin.sliding else (twin.k, twin.v)

    def cached(self, x: Tensor, name: str, is_value: bool) -> Tensor:
        scale = self.kv_scales[is_value] if self.twin.uses_kv_scales else 1
        size = x.shape[-1]
        # What is rounded already would truncate to itself.
        if self.fault and self.fault.mechanism == "truncation" and self.change_at("attention"):
            x = x.lerp(self.formats[name].truncating().round(x), self.fault.size) if name else x
        if not (self.twin.rotates and name.startswith("q") and size % 64 == 0):
            return self.rounded(self.narrow(x), name, 1 / scale)
        block = 64 if is_value else size & -size  # as llama.cpp has it
        return rotated(self.rounded(rotated(x, block), name, 1), block)

    def stored(
        self, q: Tensor, k: Tensor, v: Tensor, is_sliding: bool, latent_rope: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As attention reads them. Of latent attention, only the rotary part is yet to round."""
        k_format, v_format = self.cache_formats(is_sliding)
        if self.twin.interleaves:
            q, k = (x.unflatten(-1, (2, -1)).mT.flatten(-2) for x in (q, k))
        q = self.cached(q, self.twin.query if k_format else "", False)
        if not latent_rope:
            return q, self.cached(k, k_format, False), self.cached(v, v_format, True)
        rope = self.cached(k[..., -latent_rope:], k_format, False)
        return q, torch.cat((k[..., :-latent_rope], rope), -1), v

    def attend(self, a: Attention) -> Tensor:
        change = self.change_at("attention")
        if not change or not self.fault:
            return a.output()
        a = replace(a, cache=self.formats.get(self.fault.cache), page=self.fault.page)
        if not self.fault.in_decode_only:
            faulty: Tensor = change(a)
            return faulty
        # What prefill wrote is sound.
        if (part := {"k-scale": "k", "v-scale": "v"}.get(self.fault.mechanism)) is not None:
            return a.changed(
                **{part: getattr(a, part) * (self.fault.size * a.decoded).exp()[:, None]}
            )
        return torch.where(a.decoded[:, None], change(a), a.output())

    def mix_experts(
        self, module: Any, experts: list[list[Matrix]], x: Tensor, chosen: Tensor, shares: Tensor
    ) -> Tensor:
        if change := self.change_at("routing"):
            chosen, shares = change(chosen, shares)
        y = torch.zeros_like(x)
        counts = chosen.flatten().bincount(minlength=len(experts)).tolist()
        for (*firsts, down), picks in zip(
            experts, chosen.flatten().argsort().split(counts), strict=True
        ):
            if len(picks) == 0:
                continue
            tokens = picks // chosen.shape[1]
            rows = x[tokens]
            parts = [self.project(first, rows) for first in firsts]
            if not module.has_gate:
                inner = module.act_fn(parts[0])
            elif module.is_concatenated:
                inner = module._apply_gate(torch.cat(parts, -1))
            else:
                inner = module._apply_gate(torch.stack(parts, -1).flatten(-2))
            y.index_add_(0, tokens, self.project(down, inner) * shares.flatten()[picks, None])
        return self.narrow(y)
