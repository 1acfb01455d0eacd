"""Which of an engine's modules are tapped, and where. vLLM and SGLang name their classes alike."""

import enum
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .layers_taps import BOARD, Json, Tap

OPS = torch.ops.quantgate
Change = Callable[[tuple[Any, ...], Json], tuple[Any, ...]]

# Their rows are no tokens, or only their weights are used.
NEVER_TAPPED = re.compile(r"\.(conv1d|kv_b_proj|indexer)\b")
LEADS_TO_A_KERNEL = re.compile("method|scheme|kernel|linear$|experts|impl$|backend$|runner$|^op$")


def is_a(module: Any, *names: str) -> bool:
    return any(one.__name__ in names for one in type(module).__mro__)


def wrap(
    module: Any, before: Change | None = None, after: Callable[..., Tensor] | None = None
) -> None:
    """Not hooks, since SGLang calls forward() itself. What is no tensor passes untouched, and the
    tap then counts as passed by."""
    inner = module.forward

    def forward(*given: Any, **named: Any) -> Any:
        given = before(given, named) if before else given
        result = inner(*given, **named)
        first = result[0] if isinstance(result, tuple) else result
        if after is None or not isinstance(first, Tensor):
            return result
        first = after(first, *given)
        return (first, *result[1:]) if isinstance(result, tuple) else first

    module.forward = forward


def set_inputs(tap: Tap, count: int) -> Change:
    ports = tap.inputs = [BOARD.port() for _ in range(count)]

    def change(given: tuple[Any, ...], _named: Json) -> tuple[Any, ...]:
        ours = [
            OPS.designed(x, port) if isinstance(x, Tensor) else x
            for x, port in zip(given, ports, strict=False)
        ]
        return (*ours, *given[len(ours) :])

    return change


def tap_whole(tap: Tap, inputs: int = 1) -> Tap:
    port = tap.output = BOARD.port()
    wrap(tap.module, set_inputs(tap, inputs), lambda y, *_: OPS.watched(y, port))
    return tap


def tap_linear(name: str, module: Any) -> Tap:
    module.requires_unquantized_input = True  # or the kernel before it may quantize its input
    about = {"inputs": module.input_size, "outputs": module.output_size}
    return tap_whole(Tap(name, "linear", module, about))


def tap_gated_delta(name: str, module: Any) -> Tap:
    """Between its projections, which have taps of their own inside these."""
    tap = Tap(name, "recurrent", module, inputs=[BOARD.port(), BOARD.port()], output=BOARD.port())
    first, second, last = *tap.inputs, tap.output
    wrap(module.in_proj_qkvz, after=lambda y, *_: OPS.designed(y, first))
    wrap(module.in_proj_ba, after=lambda y, *_: OPS.designed(y, second))

    def watch(given: tuple[Any, ...], _named: Json) -> tuple[Any, ...]:
        is_plain = bool(given) and isinstance(given[0], Tensor)
        return (OPS.watched(given[0], last), *given[1:]) if is_plain else given

    wrap(module.out_proj, watch)
    return tap


def tap_vllm_attention(name: str, module: Any) -> Tap:
    impl = module.impl
    about = {
        "heads": module.num_heads,
        "kv_heads": module.num_kv_heads,
        "head_size": module.head_size,
        "value_size": module.head_size_v,
        "scale": impl.scale,
        "window": module.sliding_window,
        "soft_cap": getattr(impl, "logits_soft_cap", None),
    }
    is_plain = type(module).__name__ == "Attention" and module.attn_type == "decoder"
    if not is_plain or module.kv_sharing_target_layer_name or module_has(impl, "alibi_slopes"):
        why = "the reference has no ALiBi, shared cache or chunked mask"
        return Tap(name, "attention", module, {"untapped": why})
    return tap_whole(Tap(name, "attention", module, about), 3)


def tap_vllm_mla(name: str, module: Any) -> Tap:
    if module.use_sparse:
        return Tap(name, "mla", module, {"untapped": "the reference has no sparse attention"})
    about = {
        "heads": module.num_heads,
        "rank": module.kv_lora_rank,
        "plain_size": module.qk_nope_head_dim,
        "rope_size": module.qk_rope_head_dim,
        "value_size": module.v_head_dim,
        "scale": module.scale,
        "window": getattr(module, "sliding_window", None),
    }
    return tap_whole(Tap(name, "mla", module, about), 3)


def tap_sglang_attention(name: str, module: Any) -> Tap | None:
    if name.endswith("attn_mha"):
        return None
    if name.endswith("attn_mqa"):
        why = "SGLang spreads latent attention over its model's code"
        return Tap(name, "mla", module, {"untapped": why})
    about = {
        "heads": module.tp_q_head_num,
        "kv_heads": module.tp_k_head_num,
        "head_size": module.qk_head_dim,
        "value_size": module.v_head_dim,
        "scale": module.scaling,
        "window": module.sliding_window_size + 1,  # it counts the keys before the query's own
        "soft_cap": module.logit_cap,
    }

    def take_them_as_given(given: tuple[Any, ...], named: Json) -> tuple[Any, ...]:
        """Not turned by RoPE, and written to the cache though a fused RoPE has written others."""
        named.pop("positions", None)
        named.pop("save_kv_cache", None)
        return given

    wrap(module, take_them_as_given)
    return tap_whole(Tap(name, "attention", module, about), 3)


def module_has(module: Any, name: str) -> bool:
    return getattr(module, name, None) is not None


def tap_of(name: str, module: Any) -> Tap | None:
    if is_a(module, "LinearBase"):
        return tap_linear(name, module)
    if is_a(module, "Attention") and module_has(module, "impl"):
        return tap_vllm_attention(name, module)
    if is_a(module, "MLAAttention"):
        return tap_vllm_mla(name, module)
    if is_a(module, "RadixAttention"):
        return tap_sglang_attention(name, module)
    if all(module_has(module, part) for part in ("in_proj_qkvz", "in_proj_ba", "out_proj")):
        return tap_gated_delta(name, module)
    return None


def tap_within(name: str, module: nn.Module, seen: set[nn.Module]) -> list[Tap]:
    """The innermost first. An MoE is one tap, with its router and its shared expert."""
    if module in seen or NEVER_TAPPED.search(name):
        return []
    seen.add(module)
    if module_has(module, "experts"):
        return [tap_whole(Tap(name, "moe", module))]
    taps = [
        tap
        for part, child in module.named_children()
        for tap in tap_within(f"{name}.{part}", child, seen)
    ]
    own = tap_of(name, module)
    return [*taps, own] if own else taps


def tap_model(model: nn.Module) -> nn.Module:
    """Returns its embedding."""
    modules = dict(model.named_modules())
    embedding = next(
        one
        for one in modules.values()
        if is_a(one, "VocabParallelEmbedding") and not is_a(one, "ParallelLMHead")
    )
    BOARD.open(next(embedding.parameters()).device)
    wrap(embedding, after=lambda embedded, ids, *_: OPS.note_ids(embedded, ids))
    seen: set[nn.Module] = set()
    for name, module in modules.items():
        if re.search(r"\blayers\.\d+$", name) and not re.search("vis|audio|tower|mtp", name):
            BOARD.taps |= {tap.name: tap for tap in tap_within(name, module, seen)}
    return embedding


def kernels_of(owner: Any, depth: int = 5) -> list[str]:
    """The names of the engine's classes that a layer's work is handed down to."""
    names = []
    attributes = {**getattr(owner, "__dict__", {}), **getattr(owner, "_modules", {})}
    for key, value in attributes.items():
        if not LEADS_TO_A_KERNEL.search(key) or "shared" in key or depth == 0:
            continue
        kind = value if isinstance(value, type) else type(value)
        if isinstance(value, enum.Enum):
            names.append(value.name)
        elif isinstance(value, str) and key.endswith(("backend", "kernel")):
            names.append(f"{key}={value}")
        elif kind.__module__.startswith(("vllm", "sglang")):
            names += [kind.__name__, *([] if kind is value else kernels_of(value, depth - 1))]
    return list(dict.fromkeys(names))


def describe_taps() -> list[Json]:
    return [
        {
            "name": tap.name,
            "kind": tap.kind,
            "kernel": ", ".join(kernels_of(tap.module)) or type(tap.module).__name__,
            "about": tap.about,
        }
        for tap in BOARD.taps.values()
    ]
