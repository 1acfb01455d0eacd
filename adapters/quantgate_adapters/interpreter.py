"""Repairs Triton's interpreter, which would otherwise make every kernel look faulty.

As released, it drops the carry when it rounds to FP8, does not saturate, truncates to BF16, and
adds and multiplies BF16's raw bits. The names here are private, so the repair tests itself.
"""

from types import FunctionType
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime import interpreter

TYPES = {
    tl.float8e4nv: torch.float8_e4m3fn,
    tl.float8e5: torch.float8_e5m2,
    tl.bfloat16: torch.bfloat16,
    tl.float16: torch.float16,
    tl.float32: torch.float32,
    tl.float64: torch.float64,
}


def convert(data: Any, source: Any, target: Any, _rounding: Any = None) -> Any:
    values = torch.from_numpy(data.flatten().view(np.uint8)).view(TYPES[source]).float()
    if target.primitive_bitwidth == 8:
        largest = torch.finfo(TYPES[target]).max
        values = values.clamp(-largest, largest)
    raw = values.to(TYPES[target]).view(torch.uint8).numpy()
    return raw.view(interpreter._get_np_dtype(target)).reshape(data.shape)


def as_type(handle: Any, source: Any, target: Any) -> Any:
    if handle.dtype.scalar != source:
        return handle
    return interpreter.TensorHandle(convert(handle.data, source, target), target)


def widened(handle: Any) -> Any:
    return as_type(handle, tl.bfloat16, tl.float32)


class LoopIndex(int):
    """A compiled loop's index is a tensor, which the gated delta rule's kernels widen."""

    def to(self, _: Any) -> int:
        return int(self)


def look_up_late(names: dict[str, Any]) -> None:
    """The interpreter replaces tl.exp, which a module's own `exp = tl.exp` would not see."""
    for name in {"exp", "exp2", "log", "log2"} & names.keys():
        if isinstance(names[name], FunctionType) and tl.core.is_builtin(names[name]):
            names[name] = lambda x, name=name: getattr(tl, name)(x)


def repair() -> None:
    builder = interpreter.InterpreterBuilder
    dot, binary_op = builder.create_dot, builder.binary_op
    released_patch = interpreter._patch_lang_tensor
    released_prepare = interpreter.GridExecutor.__init__

    def wide_dot(self: Any, a: Any, b: Any, *rest: Any) -> Any:
        return dot(self, widened(a), widened(b), *rest)

    def wide_binary_op(self: Any, lhs: Any, rhs: Any, op: Any) -> Any:
        result = binary_op(self, widened(lhs), widened(rhs), op)
        if lhs.dtype.scalar == tl.bfloat16 and result.data.dtype == np.float32:
            return as_type(result, tl.float32, tl.bfloat16)
        return result

    def get_bf16(self: Any, value: float) -> Any:
        return as_type(self.get_fp32(value), tl.float32, tl.bfloat16)

    def patch_tensor(tensor: Any, *rest: Any) -> None:
        # Triton 3.6 calls int() on an array of one, which NumPy 2.5 refuses.
        released_patch(tensor, *rest)
        tensor.__index__ = lambda self: int(self.handle.data.item())

    def prepare(self: Any, kernel: Any, names: Any, grid: Any, *rest: Any) -> None:
        # vLLM's convolution has a grid function that changes the arguments it is shown.
        on_a_copy = (lambda shown: grid(dict(shown))) if callable(grid) else grid
        look_up_late(kernel.__globals__)
        if ".ops.chunk" in kernel.__module__:
            kernel.__globals__["range"] = lambda *ends: [*map(LoopIndex, range(*ends))]
        released_prepare(self, kernel, names, on_a_copy, *rest)

    interpreter.GridExecutor.__init__ = prepare
    interpreter._convert_float, interpreter._patch_lang_tensor = convert, patch_tensor
    builder.create_dot, builder.binary_op, builder.get_bf16 = wide_dot, wide_binary_op, get_bf16
    require_right_rounding()


def require_right_rounding() -> None:
    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(values: Any, in_fp8: Any, products: Any) -> None:
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        x = tl.load(values + at)
        tl.store(in_fp8 + at, x.to(tl.float8e4nv).to(tl.float32))
        halves = x.to(tl.bfloat16)
        tl.store(products + at, tl.dot(halves + halves, halves))

    values = torch.logspace(-10, 9.5, 256, base=2).reshape(16, 16)
    in_fp8, products = torch.empty_like(values), torch.empty_like(values)
    kernel[(1,)](values, in_fp8, products)
    halves = values.bfloat16().float()
    if not (
        torch.equal(in_fp8, values.clamp(max=448).to(torch.float8_e4m3fn).float())
        and torch.allclose(products, 2 * halves @ halves, rtol=1e-5)
    ):
        raise RuntimeError(f"Triton {triton.__version__}'s interpreter still rounds wrongly")
