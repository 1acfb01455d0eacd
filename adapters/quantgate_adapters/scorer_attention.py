"""Attention over one sequence, in a form that a fault can change."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .scorer_rounding import Format

ROWS = 256  # queries at a time, where the weights are spelled out


@dataclass(frozen=True)
class Attention:
    q: Tensor  # [head, token, value], like k and v
    k: Tensor
    v: Tensor
    scale: float
    decoded: Tensor  # by token: whether a decode step took it in
    window: int | None = None
    soft_cap: float | None = None
    sinks: Tensor | None = None
    hides: Callable[[Tensor, Tensor], Tensor] | None = None  # by query and key position
    cache: Format | None = None
    page: int = 16

    def changed(self, **changes: Any) -> Tensor:
        return replace(self, **changes).output()

    @property
    def positions(self) -> Tensor:
        return torch.arange(self.k.shape[1], device=self.k.device)

    def hidden(self, queries: Tensor, keys: Tensor) -> Tensor:
        hidden = keys > queries
        if self.window:
            hidden |= keys <= queries - self.window
        # The first token has only itself to see.
        return hidden | (self.hides(queries, keys) & (queries > 0)) if self.hides else hidden

    def weights(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Some queries' positions, and their weights [KV head, its query head, query, key]."""
        for rows in self.positions.split(ROWS):
            end = int(rows[-1]) + 1
            q = self.q[:, rows].unflatten(0, (len(self.k), -1)) * self.scale
            logits = q @ self.k[:, None, :end].mT
            if self.soft_cap:
                logits = torch.tanh(logits / self.soft_cap) * self.soft_cap
            logits.masked_fill_(self.hidden(rows[:, None], self.positions[:end]), -torch.inf)
            if self.sinks is not None:
                sinks = self.sinks.view(*q.shape[:2], 1, 1).expand(*q.shape[:3], 1)
                logits = torch.cat((logits, sinks), -1)
            yield rows, logits.softmax(-1)[..., :end]

    def output(self) -> Tensor:
        if self.soft_cap or self.sinks is not None or self.v.shape[-1] != self.k.shape[-1]:
            parts = [one @ self.v[:, None, : one.shape[-1]] for _, one in self.weights()]
            return torch.cat(parts, 2).flatten(0, 1)
        is_plain = not self.hides and (self.window or len(self.decoded)) >= len(self.decoded)
        mask = None if is_plain else ~self.hidden(self.positions[:, None], self.positions)
        k, v = (x.repeat_interleave(len(self.q) // len(self.k), 0)[None] for x in (self.k, self.v))
        return torch.nn.functional.scaled_dot_product_attention(
            self.q[None], k, v, mask, is_causal=is_plain, scale=self.scale
        )[0]
