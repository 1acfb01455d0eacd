"""What vLLM's Triton paths need of a GPU: two answers about it, and three small CUDA ops."""

from typing import Any

import torch
from vllm.platforms import current_platform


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
    return torch.tensor(rows).int(), torch.tensor(owners).int(), torch.tensor([len(rows)]).int()


def silu_and_mul(_activation: Any, output: torch.Tensor, both: torch.Tensor) -> None:
    gate, up = both.float().chunk(2, dim=-1)
    output.copy_(torch.nn.functional.silu(gate) * up)


def moe_sum(outputs: torch.Tensor, total: torch.Tensor) -> None:
    total.copy_(outputs.float().sum(dim=1))


def install() -> None:
    current_platform.has_device_capability = lambda least, *_: least in range(91)
    current_platform.get_device_name = lambda *_: "interpreter"
    torch.cuda.get_device_capability = lambda *_: (9, 0)

    from vllm.model_executor.layers.fused_moe import fused_moe

    fused_moe.moe_align_block_size = align_block_size
    fused_moe.apply_moe_activation = silu_and_mul
    fused_moe.ops.moe_sum = moe_sum
