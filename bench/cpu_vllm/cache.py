"""FP8 and NVFP4 caches: K and V are rounded to the format, and vLLM's own writer stores them.

Global scales are 1, as they are for a checkpoint that has none.
"""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

GROUP = 16  # values that share an NVFP4 scale
TILE = 4  # tokens whose scales the swizzle mixes


def to_fp8(values: Tensor, kind: torch.dtype = torch.float8_e4m3fn) -> Tensor:
    largest = torch.finfo(kind).max
    return values.clamp(-largest, largest).to(kind).to(values.dtype)


def split_nvfp4(values: Tensor) -> tuple[Tensor, Tensor]:
    """[token, head, value] as E2M1 elements [token, head, group, 16] and their groups' scales."""
    groups = values.float().unflatten(-1, (-1, GROUP))
    scales = to_fp8(groups.abs().amax(-1, keepdim=True) / 6)
    scaled = (groups / scales).nan_to_num_(0, 0, 0).clamp_(-6, 6)
    # E2M1's step is half the power of two below a value, and never under a half.
    step = (scaled.view(torch.int32) & 0x7F800000).view(torch.float32).clamp_(min=1).mul_(0.5)
    return scaled.div_(step).round_().mul_(step), scales


def to_nvfp4(values: Tensor) -> Tensor:
    elements, scales = split_nvfp4(values)
    return (elements * scales).flatten(-2).to(values.dtype)


FORMATS: dict[str, Callable[[Tensor], Tensor]] = {
    "fp8": to_fp8,
    "fp8_e4m3": to_fp8,
    "fp8_e5m2": lambda values: to_fp8(values, torch.float8_e5m2),
    "nvfp4": to_nvfp4,
}

# What multiplies K and V on their way in, by layer and slot.
GAINS: dict[str, Callable[[int, Tensor], tuple[Any, Any]]] = {
    "small-v": lambda layer, slots: (1, 0.7 if layer >= 12 else 1),
    "large-k": lambda layer, slots: (1.25, 1),
    "page-edge": lambda layer, slots: (1, (slots % 32 != 31)[:, None, None]),
}


class SwizzledLayer:
    """A layer whose V scales are written group by group within a tile, and read token by token.

    Writing one token thus changes what its tile's others read, so the layer keeps each slot's
    parts and has whole tiles stored again. A scale that is yet to be written reads as zero,
    whatever the page held before: a reply does not depend on the requests that came before it.
    """

    def __init__(self, slots: int, key: Tensor) -> None:
        _, heads, size = key.shape
        self.keys = key.new_zeros(slots, heads, size)
        self.elements = torch.zeros(slots, heads, size // GROUP, GROUP)
        self.scales = torch.zeros(slots, heads, size // GROUP, 1)

    def write(
        self, key: Tensor, value: Tensor, slots: Tensor, spared_tiles: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the keys, values and slots of every tile that these tokens touch."""
        within = torch.arange(TILE)
        neighbours = (slots - slots % TILE)[:, None] + within
        self.scales[neighbours[neighbours > slots[:, None]]] = 0
        self.keys[slots] = to_nvfp4(key)
        self.elements[slots], self.scales[slots] = split_nvfp4(value)

        tiles = (slots // TILE).unique()
        touched = tiles[:, None] * TILE + within
        written = self.scales[touched].squeeze(-1).transpose(1, 2)  # tile, head, token, group
        read = written.transpose(2, 3).reshape(written.shape)
        if spared_tiles is not None:
            read = torch.where(torch.isin(tiles, spared_tiles)[:, None, None, None], written, read)
        values = self.elements[touched] * read.transpose(1, 2).unsqueeze(-1)
        touched = touched.flatten()
        return self.keys[touched], values.flatten(0, 1).flatten(-2).to(value.dtype), touched


def emulate(kind: str, fault: str, skipped_layers: Collection[str]) -> None:
    """A swizzle is in NVFP4's scales, so the other formats stay healthy under it."""
    from vllm.forward_context import get_forward_context
    from vllm.model_executor.models.utils import extract_layer_index
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackendImpl

    if kind not in FORMATS:
        raise ValueError(f"a {kind} cache is not emulated; use auto, {', '.join(FORMATS)}")
    rounded = FORMATS[kind]
    store = CPUAttentionBackendImpl.do_kv_cache_update
    indices: dict[str, int] = {}
    swizzled: dict[str, SwizzledLayer] = {}

    def update(
        backend: Any, layer: Any, key: Tensor, value: Tensor, pages: Tensor, slots: Tensor
    ) -> None:
        name = layer.layer_name
        if name not in indices:
            indices[name] = extract_layer_index(name)
        faulty = fault == "swizzle" or (fault == "mild-swizzle" and indices[name] % 4 == 3)
        if fault in GAINS:
            of_key, of_value = GAINS[fault](indices[name], slots)
            key, value = key * of_key, value * of_value
        if str(indices[name]) in skipped_layers:
            pass
        elif kind == "nvfp4" and faulty:
            page_count, _, page_size, _ = pages.shape
            if name not in swizzled:
                swizzled[name] = SwizzledLayer(page_count * page_size, key)
            spared = None
            if fault == "mild-swizzle":  # each sequence's first tile
                batch = get_forward_context().attn_metadata[name]
                spared = batch.block_table[: len(batch.seq_lens), 0] * (page_size // TILE)
            key, value, slots = swizzled[name].write(key, value, slots, spared)
        else:
            key, value = rounded(torch.cat((key, value))).chunk(2)
        store(backend, layer, key, value, pages, slots)

    CPUAttentionBackendImpl.do_kv_cache_update = update
