"""Holds the emulation to plain statements of it. Run as `python -m cpu_vllm.check`."""

import unittest

import torch
from torch import Tensor

from . import cache, matmul

E2M1 = (0, 1, 2, 4, 0.5, 1.5, 3, 6)  # even codes first, since they win a tie
HEADS, GROUPS, SLOTS = 2, 4, 32


def encode(group: Tensor) -> tuple[Tensor, float]:
    scale = (group.abs().max() / 6).to(torch.float8_e4m3fn).item()
    sizes = (group.abs() / scale).tolist() if scale else [0] * len(group)
    nearest = [min(E2M1, key=lambda level: abs(level - size)) for size in sizes]
    return torch.tensor(nearest) * group.sign(), scale


def stated(values: Tensor, swizzled_from: int) -> Tensor:
    """In a tile, group g of token t reads the scale of group t of token g, once there is one."""
    groups = values.unflatten(-1, (GROUPS, cache.GROUP))
    read = torch.zeros_like(groups)
    for token in range(len(values)):
        for head in range(HEADS):
            for group in range(GROUPS):
                owner, part = token, group
                if token >= swizzled_from:
                    owner, part = token // 4 * 4 + group, token % 4
                scale = encode(groups[owner, head, part])[1] if owner < len(values) else 0
                read[token, head, group] = encode(groups[token, head, group])[0] * scale
    return read.flatten(-2)


def draw(tokens: int) -> Tensor:
    sizes = torch.randn(tokens, HEADS, GROUPS, 1).exp()
    return (torch.randn(tokens, HEADS, GROUPS, cache.GROUP) * sizes).flatten(-2)


class Emulation(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(1)

    def same(self, got: Tensor, wanted: Tensor, tolerance: float = 0) -> None:
        torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance)

    def test_rounding(self) -> None:
        values = draw(8)
        values[0, 0, :8] = torch.tensor([6, 0.25, 0.75, 1.25, 1.75, 2.5, -3.5, 5])  # ties
        values[0, 0, 8:32] = 0
        values[1] *= 1e-4  # scales that underflow
        self.same(cache.to_nvfp4(values), stated(values, swizzled_from=SLOTS))
        values = torch.tensor([1.1, -1e6])
        self.same(cache.FORMATS["fp8"](values), torch.tensor([1.125, -448]))
        self.same(cache.FORMATS["fp8_e5m2"](values), torch.tensor([1.0, -57344]))

    def test_swizzle_through_prefill_chunks_decode_and_reused_pages(self) -> None:
        layer = cache.SwizzledLayer(SLOTS, draw(1))
        keys, values = torch.zeros_like(draw(SLOTS)), torch.zeros_like(draw(SLOTS))
        # Two sequences in each batch, each on two pages of 8 that are out of order.
        slots = torch.arange(SLOTS).view(4, 8)[torch.tensor([[3, 0], [1, 2]])].flatten(1)
        for spared in (None, slots[:, 0] // cache.TILE):
            for steps in ([14], [5, 6, 3], [3] + [1] * 11):
                key, value, end = draw(SLOTS), draw(SLOTS), 0
                for step in steps:
                    new = slots[:, end : end + step].flatten()
                    end += step
                    tile_keys, tile_values, at = layer.write(key[new], value[new], new, spared)
                    keys[at], values[at] = tile_keys, tile_values
                    for held in slots[:, :end]:
                        self.same(values[held], stated(value[held], 0 if spared is None else 4))
                        self.same(keys[held], cache.to_nvfp4(key[held]))

    def test_linear(self) -> None:
        weight, bias = torch.randn(35, 50).bfloat16().float(), torch.randn(35)
        linear = matmul.packed_linear(weight)
        assert linear
        for rows in (*range(8), 150):
            x = torch.randn(rows, 50)
            self.same(linear(x, weight, bias), x @ weight.T + bias, 1e-4)
        self.assertIsNone(matmul.packed_linear(weight + 1e-4))

    def test_experts(self) -> None:
        first = (torch.randn(5, 32, 48) / 8).bfloat16().float()
        second = (torch.randn(5, 48, 16) / 4).bfloat16().float()
        mix = matmul.packed_experts(first, second)
        assert mix
        x = torch.randn(40, 48)
        shares, chosen = torch.rand(40, 5).topk(2)
        gate, up = torch.einsum("teoi,ti->teo", first[chosen], x).chunk(2, -1)
        gated = torch.nn.functional.silu(gate) * up
        wanted = torch.einsum("teoi,tei,te->to", second[chosen], gated, shares)
        self.same(mix(x, shares, chosen.int()), wanted, 1e-4)


if __name__ == "__main__":
    unittest.main()
