"""Stands for SGLang's CPU kernels, which no wheel has.

Each can be imported, and raises if it is called. Seeded sampling gets another hash than its own.
"""

from collections.abc import Callable
from typing import NoReturn

import torch


def seeded_noise(seeds: torch.Tensor, positions: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    rows = []
    for seed, position in zip(seeds.tolist(), positions.tolist(), strict=True):
        generator = torch.Generator().manual_seed(hash((seed, position)) % 2**63)
        rows.append(torch.randint(2**32, ids.shape, generator=generator))
    return torch.stack(rows).to(torch.uint32)


library = torch.library.Library("sgl_kernel", "FRAGMENT")
library.define("murmur_hash32_cpu(Tensor seeds, Tensor positions, Tensor ids) -> Tensor")
library.impl("murmur_hash32_cpu", seeded_noise, "CPU")


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if not name.endswith("_cpu"):
        raise AttributeError(name)

    def missing(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"sgl_kernel.{name} is not built")

    return missing
