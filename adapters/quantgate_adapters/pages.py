"""A request's KV cache, as the views that kernels take."""

import torch

from quantgate_adapters.kernel import FP8, Request, Tensors, UnsupportedError

DTYPES = {
    "nvfp4": torch.uint8,
    "fp8": FP8,
    "fp8-e5m2": torch.float8_e5m2,
    "bf16": torch.bfloat16,
}
Pair = tuple[torch.Tensor, torch.Tensor]


def at_the_end_of_a_pool(pages: torch.Tensor, before: int) -> torch.Tensor:
    """Those before are never touched, so on a CPU they take no memory."""
    if before == 0:
        return pages
    try:
        pool = pages.new_empty(before + len(pages), *pages.shape[1:])
    except RuntimeError as error:
        raise UnsupportedError("there is no room for a pool of 4 GiB") from error
    pool[before:] = pages
    return pool


class Pages:
    """K and V are [pages, tokens, heads, size], or with tokens and heads swapped for HND.

    An NVFP4 page is the request's own. Other pages hold K and V side by side in each row, as vLLM's
    do, so that kernels meet the strides that they serve with.
    """

    def __init__(self, request: Request) -> None:
        self.order: str = request["layout"]["order"]
        self.is_nvfp4: bool = request["format"] == "nvfp4"
        rows = (request["page_size"], request["kv_heads"])
        self.rows = rows if self.order == "NHD" else rows[::-1]
        self.first: int = request.fields.get("pages_before", 0)
        self.memory = at_the_end_of_a_pool(self.arrange(request["cache"]), self.first)
        self.scales: Pair | None = None
        if self.is_nvfp4:
            split = rows[0] * rows[1] * request["head_size"] // 2
            sides = self.memory[:, :, :split].unflatten(-1, (*self.rows, -1))
            scales = self.memory[:, :, split:].unflatten(-1, (*self.rows, -1)).view(FP8)
            self.data: Pair = (sides[:, 0], sides[:, 1])
            self.scales = (scales[:, 0], scales[:, 1])
        else:
            sides = self.memory.view(DTYPES[request["format"]])
            self.data = (sides[:, :, :, 0], sides[:, :, :, 1])
        self.k_scale = request.tensors.get("k_scale", request.scalar(1))
        self.v_scale = request.tensors.get("v_scale", request.scalar(1))

    def arrange(self, cache: torch.Tensor) -> torch.Tensor:
        if self.is_nvfp4:
            return cache.clone()
        sides = cache.unflatten(-1, (*self.rows, -1)).permute(0, 2, 3, 1, 4)
        return sides.clone(memory_format=torch.contiguous_format)

    def load(self, cache: torch.Tensor) -> None:
        self.memory[self.first :] = self.arrange(cache)

    def slots(self, request: Request) -> torch.Tensor:
        """A write's, counted from the start of the pool."""
        own = request["slots"]
        return torch.where(own < 0, own, own + self.first * request["page_size"])

    def by_token(self, side: torch.Tensor) -> torch.Tensor:
        """vLLM's kernels take tokens before heads, and find the order in the strides."""
        return side if self.order == "NHD" else side.transpose(1, 2)

    def reply(self) -> Tensors:
        own = self.memory[self.first :]
        return {"cache": own if self.is_nvfp4 else own.permute(0, 3, 1, 2, 4)}
