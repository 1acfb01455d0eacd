"""The known faults, each as a change to one step of the forward pass.

A fault takes that step's inputs and a size. Sizes are small, so that what a fault does to the
logits grows in step with it. That is its fingerprint.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from .scorer_attention import Attention

Change = TypeVar("Change", bound=Callable[..., Any])


@dataclass(frozen=True)
class Mechanism:
    step: str  # attention, rope, position, projection, routing or recurrence
    cause: str
    what: str  # {} stands for a factor, whose log is the size. Else 1 is the whole fault.
    size: float
    change: Callable[..., Any]
    needs: frozenset[str] = frozenset()  # of the model and the server
    is_gross: bool = False  # the cost shows it, so it is tried only once something is wrong
    is_indivisible: bool = False  # a part of it is no fault that a kernel has, only damage
    same_as: list[str] = field(default_factory=list)  # causes that no logit tells from it


MECHANISMS: dict[str, Mechanism] = {}


def fault(
    step: str, cause: str, what: str, size: float, needs: str = "", **rest: Any
) -> Callable[[Change], Change]:
    def add(change: Change) -> Change:
        name = change.__name__.replace("_", "-")
        MECHANISMS[name] = Mechanism(
            step, cause, what, size, change, frozenset(needs.split()), **rest
        )
        return change

    return add


def partly(a: Attention, size: float, **changes: Any) -> Tensor:
    return a.output().lerp(a.changed(**changes), size)


def swizzled(a: Attention, size: float, spared: int, unwritten: float) -> Tensor:
    """A decode step finds no scale of a token that is yet to come. It reads `unwritten` times the
    right one: 0 in a new page, and about 1 in one that was used before."""
    assert a.cache
    count = a.v.shape[1]
    elements, scales = a.cache.split(torch.nn.functional.pad(a.v, (0, 0, 0, -count % 4)))
    read = scales.unflatten(1, (-1, 4)).transpose(2, 3).reshape(scales.shape)
    read[:, :spared] = scales[:, :spared]
    v = a.v + size * (elements * (read - scales)).flatten(2)[:, :count]
    early = size * elements * (unwritten * scales - read)
    writer = torch.arange(4 * scales.shape[2], device=v.device).view(4, -1) % 4
    parts = []
    for rows, weights in a.weights():
        part = weights @ v[:, None, : weights.shape[-1]]
        for slot in range(3):
            keys = (rows - rows % 4 + slot).minimum(rows)
            is_reached = (rows % 4 >= slot) & a.decoded[rows]
            is_early = (writer[slot] > rows[:, None] % 4) & is_reached[:, None]
            change = (early[:, keys] * is_early[..., None]).flatten(2)
            part += weights[:, :, rows - rows[0], keys, None] * change[:, None]
        parts.append(part)
    return torch.cat(parts, 2).flatten(0, 1)


ALL_OR_NOTHING: dict[str, Any] = {"is_gross": True, "is_indivisible": True}
SWIZZLE = ("attention", "v-scale-swizzle", "V scales are permuted 4x4")


@fault(*SWIZZLE, 0.35, "scaled-cache")
def v_scale_swizzle(a: Attention, size: float) -> Tensor:
    return swizzled(a, size, spared=4, unwritten=1)  # the first token's error would drown the rest


@fault(*SWIZZLE, 0.35, "scaled-cache", is_gross=True)
def swizzle_in_new_pages(a: Attention, size: float) -> Tensor:
    return swizzled(a, size, spared=4, unwritten=0)


@fault(*SWIZZLE, 0.05, "scaled-cache", is_gross=True)
def swizzle_from_the_start(a: Attention, size: float) -> Tensor:
    return swizzled(a, size, spared=0, unwritten=1)


@fault(*SWIZZLE, 1, "scaled-cache", is_gross=True)
def whole_swizzle(a: Attention, size: float) -> Tensor:
    return swizzled(a, size, spared=0, unwritten=0.5)


@fault("attention", "k-scale", "K is scaled by {}", -0.1, same_as=["softmax-scale"])
def k_scale(a: Attention, size: float) -> Tensor:
    return a.changed(scale=a.scale * math.exp(size))


@fault("attention", "v-scale", "V is scaled by {}", -0.1, "plain-residual")
def v_scale(a: Attention, size: float) -> Tensor:
    return a.output() * math.exp(size)


@fault("attention", "page-edge", "V is lost in the last slot of a page", 0.5)
def page_edge(a: Attention, size: float) -> Tensor:
    return a.changed(v=a.v * (1 - size * (a.positions % a.page == a.page - 1))[:, None])


def with_page(slots: int) -> Callable[[Attention, float], Tensor]:
    """A kernel's pages need not be those that the server tells."""

    def change(a: Attention, size: float) -> Tensor:
        return page_edge(replace(a, page=slots), size)

    change.__name__ = f"page_edge_of_{slots}"
    return change


for page in (16, 32, 64):
    lost = f"V is lost in one slot of {page}"
    fault("attention", "page-edge", lost, 0.5, is_gross=True)(with_page(page))


@fault("attention", "page-edge", "V is lost in the first slot of a page", 0.5, is_gross=True)
def page_start(a: Attention, size: float) -> Tensor:
    lost = (a.positions % a.page == 0) & (a.positions > 0)
    return a.changed(v=a.v * (1 - size * lost)[:, None])


@fault("attention", "page-edge", "The last key of a page is not seen", 0.5, is_gross=True)
def page_end_unseen(a: Attention, size: float) -> Tensor:
    return partly(a, size, hides=lambda _, keys: keys % a.page == a.page - 1)


@fault("attention", "saturation", "K is clamped to half its range", 0.3)
def k_saturation(a: Attention, size: float) -> Tensor:
    limit = a.k.abs().amax() / 2
    return a.changed(k=a.k.lerp(a.k.clamp(-limit, limit), size))


@fault("attention", "saturation", "V is clamped to a quarter of its range", 0.5, is_gross=True)
def v_saturation(a: Attention, size: float) -> Tensor:
    limit = a.v.abs().amax() / 4
    return a.changed(v=a.v.lerp(a.v.clamp(-limit, limit), size))


@fault("attention", "truncation", "The cache rounds toward zero", 0.5, "narrow-cache")
def truncation(a: Attention, size: float) -> Tensor:
    assert a.cache
    cut, right = a.cache.truncating(), a.cache
    k, v = (x + size * (cut.round(x) - right.round(x)) for x in (a.k, a.v))
    return a.changed(k=k, v=v)


@fault("attention", "window", "Distant keys are not seen", 0.1)
def window(a: Attention, size: float) -> Tensor:
    return partly(a, size, window=min((a.window or 256) // 2, 128))


@fault("attention", "window", "Distant keys are not seen", 1, is_gross=True)
def wider_window(a: Attention, size: float) -> Tensor:
    return partly(a, size, window=2 * a.window if a.window else 256)


@fault("attention", "keys-dropped", "Distant keys are lost, but the first", 0.5, is_gross=True)
def middle_dropped(a: Attention, size: float) -> Tensor:
    return partly(a, size, hides=lambda queries, keys: (keys >= 4) & (keys < queries - 64))


@fault("attention", "draft-mask", "A draft does not see the one before", 0.25, "speculation")
def draft_mask(a: Attention, size: float) -> Tensor:
    return partly(a, size, hides=lambda queries, keys: (keys == queries - 1) & a.decoded[keys])


@fault("attention", "causal-mask", "A token does not see itself", 0.3, **ALL_OR_NOTHING)
def own_key(a: Attention, size: float) -> Tensor:
    return partly(a, size, hides=lambda queries, keys: keys == queries)


@fault("attention", "head-mapping", "Heads get another's V", 0.1, "kv-heads", **ALL_OR_NOTHING)
def head_mapping(a: Attention, size: float) -> Tensor:
    return a.changed(v=a.v.lerp(a.v.roll(1, 0), size))


@fault("attention", "sinks", "Attention sinks are ignored", 0.1, "sinks", **ALL_OR_NOTHING)
def sinks(a: Attention, size: float) -> Tensor:
    return partly(a, size, sinks=None)


@fault("attention", "soft-cap", "The soft cap is ignored", 1, "soft-cap")
def soft_cap(a: Attention, size: float) -> Tensor:
    return partly(a, size, soft_cap=None)


@fault("rope", "rope", "RoPE's base is scaled by {}", -0.5, "rope")
def rope_base(frequencies: Tensor, size: float) -> Tensor:
    return frequencies * torch.exp(-size * torch.arange(len(frequencies)) / len(frequencies)).to(
        frequencies
    )


@fault("position", "rope", "Decoded tokens are a position late", 0.5, "rope", is_gross=True)
def rope_position(positions: Tensor, decoded: Tensor, size: float) -> Tensor:
    return positions + size * decoded


@fault("projection", "gain", "The MLP's output is scaled by {}", -0.05, "dense-mlp plain-residual")
def mlp_gain(name: str, y: Tensor, size: float) -> Tensor:
    return y * math.exp(size) if name.endswith("down_proj") and "expert" not in name else y


@fault("projection", "global-scale-mixed-up", "The gate projection is scaled by {}", 0.05, "gate")
def gate_gain(name: str, y: Tensor, size: float) -> Tensor:
    return y * math.exp(size) if name.endswith(".gate_proj") else y


@fault("projection", "shared-expert", "The shared expert is scaled by {}", -0.15, "shared-expert")
def shared_expert(name: str, y: Tensor, size: float) -> Tensor:
    return y * math.exp(size) if name.endswith("down_proj") and "shared" in name else y


@fault("routing", "routed-scale", "The routed experts are scaled by {}", -0.1, "experts")
def routed_scale(chosen: Tensor, shares: Tensor, size: float) -> tuple[Tensor, Tensor]:
    return chosen, shares * math.exp(size)


@fault("routing", "router-weights", "The chosen experts weigh alike", 0.25, "experts")
def router_weights(chosen: Tensor, shares: Tensor, size: float) -> tuple[Tensor, Tensor]:
    return chosen, shares.lerp(shares.mean(-1, keepdim=True), size)


@fault("routing", "router-choice", "The router picks half its experts", 0.5, "experts")
def router_choice(chosen: Tensor, shares: Tensor, size: float) -> tuple[Tensor, Tensor]:
    kept = shares * (1 - size * (shares <= shares.median(-1, keepdim=True).values))
    return chosen, kept * shares.sum(-1, True) / kept.sum(-1, True).clamp(min=1e-20)


@fault("routing", "expert-offset", "Experts are one off", 0.1, "experts", **ALL_OR_NOTHING)
def expert_offset(chosen: Tensor, shares: Tensor, size: float) -> tuple[Tensor, Tensor]:
    others = (chosen - 1).clamp(min=0)
    return torch.cat((chosen, others), -1), torch.cat((shares * (1 - size), shares * size), -1)


Mixer = Callable[[Tensor], Tensor]
LOST_STATE = ("recurrence", "recurrent-state", "The state is lost after prefill")


def restarted(mix: Mixer, x: Tensor, decoded: Tensor, size: float, kept: int) -> Tensor:
    y, start = mix(x), int(decoded.int().argmax())
    first = max(start - kept, 0)
    y[:, start:] = y[:, start:].lerp(mix(x[:, first:])[:, start - first :], size)
    return y


@fault(*LOST_STATE, 0.2, "recurrence")
def recurrent_state(mix: Mixer, x: Tensor, decoded: Tensor, size: float) -> Tensor:
    return restarted(mix, x, decoded, size, kept=3)  # what the convolution holds


@fault(*LOST_STATE, 0.2, "recurrence", is_gross=True)
def recurrent_and_convolution_state(mix: Mixer, x: Tensor, decoded: Tensor, size: float) -> Tensor:
    return restarted(mix, x, decoded, size, kept=0)
