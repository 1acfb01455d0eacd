"""What vLLM's Triton paths need of a GPU, and of vLLM's compiled operators."""

import contextlib
import os
from typing import Any

import torch
from triton.runtime.autotuner import Autotuner
from vllm.platforms import current_platform
from vllm.utils import torch_utils


def align_block_size(
    topk_ids: torch.Tensor, block_size: int, experts: int, *_: Any, **__: Any
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each expert's rows, padded to whole blocks with a row number that is past the end."""
    flat = topk_ids.flatten()
    rows: list[int] = []
    owners: list[int] = []
    for expert in range(experts):
        own = (flat == expert).nonzero().flatten().tolist()
        blocks = -(-len(own) // block_size)
        rows += own + [len(flat)] * (blocks * block_size - len(own))
        owners += [expert] * blocks
    ints = flat.int().new_tensor
    return ints(rows), ints(owners), ints([len(rows)])


def silu_and_mul(_activation: Any, output: torch.Tensor, both: torch.Tensor) -> None:
    gate, up = both.float().chunk(2, dim=-1)
    output.copy_(torch.nn.functional.silu(gate) * up)


def moe_sum(outputs: torch.Tensor, total: torch.Tensor) -> None:
    total.copy_(outputs.float().sum(dim=1))


class NotCudaAlike:
    """The platform, for a module that has a Triton kernel to fall back on."""

    def is_cuda_alike(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(current_platform, name)


def for_the_gpu() -> None:
    current_platform.has_device_capability = lambda least, *_: least in range(91)
    current_platform.get_device_name = lambda *_: "interpreter"
    torch.cuda.get_device_capability = lambda *_: (9, 0)
    torch_utils.PIN_MEMORY = False
    torch.accelerator.device_index = torch.cuda.device = contextlib.nullcontext
    # Timing them needs a GPU, so every tuning is as good as the first.
    Autotuner._bench = lambda *_, **__: [0, 0, 0]
    Autotuner.check_disk_cache = lambda _, __, ___, bench: bench()


def for_compiled_operators() -> None:
    # The router then runs as plain PyTorch.
    os.environ.update(VLLM_USE_FUSED_MOE_GROUPED_TOPK="0", TORCHDYNAMO_DISABLE="1")

    from vllm import _custom_ops as ops

    # The imports below ask these.
    ops.cutlass_scaled_mm_supports_fp8 = ops.cutlass_scaled_mm_supports_block_fp8 = lambda _: False

    from vllm.model_executor.layers.fused_moe import fused_moe
    from vllm.model_executor.layers.quantization.utils import fp8_utils

    fp8_utils.current_platform = NotCudaAlike()
    fused_moe.moe_align_block_size = align_block_size
    fused_moe.apply_moe_activation = silu_and_mul
    ops.moe_sum = moe_sum
