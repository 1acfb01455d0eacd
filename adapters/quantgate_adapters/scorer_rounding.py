"""The rounding of reference/block_format.cpp, bit for bit, on tensors."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

# Mantissa bits, the least normal exponent, and the largest value.
MINIFLOATS = {
    "e2m1": (1, 0, 6.0),
    "e4m3": (3, -6, 448.0),
    "e5m2": (2, -14, 57344.0),
    "fp16": (10, -14, 65504.0),
    "bf16": (7, -126, torch.finfo(torch.bfloat16).max),
}
INTEGERS = {"int8": (-127, 127, 127.0), "int4": (-8, 7, -8.0)}  # least, most, peak


def power_below(x: Tensor) -> Tensor:
    return (x.view(torch.int32) & 0x7F800000).view(torch.float32)


def to_whole(x: Tensor, ties: str) -> Tensor:
    if ties == "to-even":
        return x.round_()
    whole = x.trunc()
    if ties == "truncate":
        return whole
    rest = x.sub_(whole)
    if ties == "away-from-zero":
        return whole.add_(rest.mul_(2).trunc_())
    up = rest >= 0.5 if ties == "upward" else rest > 0.5
    return whole + up.float() - (rest < -0.5).float()


def to_element(x: Tensor, element: str, ties: str) -> Tensor:
    if element in INTEGERS:
        least, most, _ = INTEGERS[element]
        return to_whole(x.clamp(least, most), ties)
    mantissa_bits, least_exponent, largest = MINIFLOATS[element]
    x = x.clamp(-largest, largest)
    step = power_below(x).clamp_(min=2.0**least_exponent).mul_(2.0**-mantissa_bits)
    return to_whole(x.div_(step), ties).mul_(step)


@dataclass(frozen=True)
class Format:
    group_size: int  # 0 is a whole row
    element: str
    scale_rule: str
    element_ties: str
    scale_ties: str
    elements_use_unrounded_scale: bool
    four_over_six: bool

    @staticmethod
    def read(fields: dict[str, Any]) -> "Format":
        return Format(*(fields[name] for name in Format.__annotations__))

    @property
    def peak(self) -> float:
        return (INTEGERS.get(self.element) or MINIFLOATS[self.element])[2]

    @property
    def largest(self) -> float | None:
        """What a global scale must bring the values under. None if the format needs none."""
        if self.scale_rule == "nearest-e4m3":
            return self.peak * 448
        return self.peak if self.scale_rule == "none" and "16" not in self.element else None

    def truncating(self) -> "Format":
        return replace(self, element_ties="truncate")

    def round_scale(self, scale: Tensor) -> Tensor:
        if self.scale_rule == "fp32":
            return scale
        if self.scale_rule == "ceil-e8m0":
            below = power_below(scale)
            return torch.where(scale > below, 2 * below, below).clamp_(min=2.0**-127)
        return to_element(scale, self.scale_rule.removeprefix("nearest-"), self.scale_ties)

    def split(self, x: Tensor, global_scale: float = 1) -> tuple[Tensor, Tensor]:
        """Elements [..., group, value], and what multiplies each group."""
        groups = x.unflatten(-1, (-1, self.group_size or x.shape[-1]))
        # A tensor, since a GPU divides by a plain number through its reciprocal.
        peak, gain = x.new_tensor(self.peak), x.new_tensor(global_scale)
        if self.element == "int4":
            extreme = groups.gather(-1, groups.abs().argmax(-1, keepdim=True))
        else:
            extreme = groups.abs().amax(-1, keepdim=True)

        def with_scale(unrounded: Tensor) -> tuple[Tensor, Tensor]:
            scale = self.round_scale(unrounded) / gain
            divisor = unrounded / gain if self.elements_use_unrounded_scale else scale
            ratios = groups / divisor.masked_fill(divisor == 0, torch.inf)
            return to_element(ratios, self.element, self.element_ties), scale

        unrounded = extreme / peak * gain
        six = with_scale(unrounded)
        if not self.four_over_six:
            return six
        four = with_scale(1.5 * unrounded)
        losses = [((e * s).double() - groups).square().sum(-1, True) for e, s in (four, six)]
        better = losses[0] < losses[1]
        return four[0].where(better, six[0]), four[1].where(better, six[1])

    def round(self, x: Tensor, global_scale: float = 1) -> Tensor:
        if self.scale_rule == "none":
            scale = 1 / x.new_tensor(global_scale)
            return to_element(x / scale, self.element, self.element_ties).mul_(scale)
        size = x.shape[-1]
        if spare := -size % (self.group_size or size):
            x = torch.nn.functional.pad(x, (0, spare))
        elements, scales = self.split(x, global_scale)
        return elements.mul_(scales).flatten(-2)[..., :size]


@cache
def hadamard(size: int, device: torch.device) -> Tensor:
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]], device=device) * 0.5**0.5
    return pair if size == 2 else torch.kron(pair, hadamard(size // 2, device))


def rotated(x: Tensor, size: int) -> Tensor:
    """It undoes itself."""
    return (x.unflatten(-1, (-1, size)) @ hadamard(size, x.device)).flatten(-2)
