"""A model of transformers, with no weights of its own, whose steps go through a Pass."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import torch
import transformers as hf
from torch import Tensor, nn

from .scorer_attention import Attention
from .scorer_pass import Pass
from .scorer_weights import CannotScore, Weights, is_experts, names_in, put

Call = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass
class Pack:
    """Some sequences end to end, on their way through one pass."""

    run: Pass
    ids: Tensor
    lengths: list[int]
    decoded: Tensor
    hidden: Any = None
    calls: list[Call] = field(default_factory=list)  # what the model gives each layer beside that


def with_infinities(fields: dict[str, Any]) -> Any:
    """transformers 5 tags one. Before, Mamba's limit had a bare one, which comes here as null."""
    if limits := fields.get("time_step_limit"):
        fields["time_step_limit"] = [math.inf if one is None else one for one in limits]
    return float(fields["__float__"]) if "__float__" in fields else fields


def without_weights(fields: dict[str, Any]) -> Any:
    kind = fields.get("model_type")
    if kind not in hf.CONFIG_MAPPING or int(hf.__version__.split(".")[0]) < 5:
        raise CannotScore(
            f"transformers {hf.__version__} is under 5, or has no architecture named {kind}, and a "
            "checkpoint's own code is never run; give --python one with a later transformers"
        )
    fields = json.loads(json.dumps(fields), object_hook=with_infinities)
    for place in (fields, fields.get("text_config") or {}):
        place.pop("quantization_config", None)
        place.pop("auto_map", None)
    config = hf.CONFIG_MAPPING[kind].from_dict(fields).get_text_config()
    register = nn.Module.register_parameter

    # Buffers such as RoPE's are computed, so only the parameters may be left empty.
    def register_empty(module: nn.Module, name: str, value: Any) -> None:
        register(module, name, value if value is None else nn.Parameter(value.to("meta"), False))

    with mock.patch.object(nn.Module, "register_parameter", register_empty):
        return hf.AutoModelForCausalLM.from_config(
            config, attn_implementation="quantgate", dtype=torch.float32, trust_remote_code=False
        ).eval()


class Model:
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        hf.AttentionInterface.register("quantgate", self.attend)
        self.weights = weights
        self.whole = without_weights(config)
        self.config = self.whole.config
        self.names = {module: name for name, module in self.whole.named_modules()}
        lists = (one for one in self.names if isinstance(one, nn.ModuleList))
        self.layers = list(next(lists, []))
        self.embedding = self.whole.get_input_embeddings()
        self.head = self.whole.get_output_embeddings()
        self.rotaries = [one for one in self.names if "Rotary" in type(one).__name__]
        self.pack: Pack
        self.attention_calls = 0
        for module, name in self.names.items():
            for own in module._non_persistent_buffers_set:
                if (buffer := getattr(module, own)) is not None:
                    setattr(module, own, buffer.to(weights.device))
            self.reroute(name, module)

    def reroute(self, name: str, module: Any) -> None:
        if isinstance(module, nn.Linear) and type(module).forward is nn.Linear.forward:
            module.forward = lambda x: self.pack.run.project(self.weights.matrices[module], x)
        elif is_experts(module):
            module.forward = partial(self.mix_experts, module)
        elif is_recurrent(module):
            module.forward = partial(self.recur, module.forward)
        elif name.endswith(".kv_a_layernorm"):  # its output is what latent attention caches
            module.register_forward_hook(lambda _, __, latent: self.cache_latent(latent))
        elif name.endswith("layernorm"):  # an engine keeps the residual in its own type
            module.register_forward_pre_hook(lambda _, x: (self.pack.run.narrow(x[0]), *x[1:]))

    def traits(self) -> set[str]:
        names = [name for module, name in self.names.items() if not is_experts(module)]
        has_gated_experts = any(is_experts(one) and one.has_gate for one in self.names)
        found = {
            "gate": has_gated_experts or any(n.endswith(".gate_proj") for n in names),
            # Gemma's norm after each part undoes any factor on its output.
            "plain-residual": not any("post_feedforward" in n for n in names),
            "experts": any(map(is_experts, self.names)),
            "recurrence": any(map(is_recurrent, self.names)),
            "rope": self.rotaries,
            "sinks": any(hasattr(module, "sinks") for module in self.names),
            "soft-cap": getattr(self.config, "attn_logit_softcapping", None),
            "kv-heads": (getattr(self.config, "num_key_value_heads", None) or 1) > 1,
            "shared-expert": any("shared" in n and n.endswith("down_proj") for n in names),
            "dense-mlp": any("expert" not in n and n.endswith("down_proj") for n in names),
        }
        return {trait for trait, has_it in found.items() if has_it}

    def stored_names(self) -> list[str]:
        """Less the head, which may be the embedding."""
        modules = (one for one in self.names.items() if one[0] is not self.head)
        return [stored for module, name in modules for stored in names_in(name, module)]

    def load(self, part: nn.Module) -> None:
        for module in part.modules():
            self.weights.load(self.names[module], module)

    def load_ends(self, ids: Tensor) -> None:
        """All that is in no layer, with only these rows of the embedding."""
        elsewhere = {one for layer in self.layers for one in layer.modules()}
        for module, name in self.names.items():
            if module not in elsewhere and module not in (self.embedding, self.head):
                self.weights.load(name, module)
        used = ids.unique()
        _, rows = self.weights.fetch(weight=self.names[self.embedding], rows=used.tolist())
        put(self.embedding, "weight", rows.float())
        self.embedding.padding_idx = None
        look_up = partial(type(self.embedding).forward, self.embedding)
        self.embedding.forward = lambda wanted: look_up(torch.searchsorted(used, wanted))

    def attend(
        self, module: Any, q: Tensor, k: Tensor, v: Tensor, _mask: Any, **given: Any
    ) -> tuple[Tensor, None]:
        pack = self.pack
        self.attention_calls += 1
        window = given.get("sliding_window")
        rope = module.qk_rope_head_dim if hasattr(module, "kv_a_layernorm") else 0
        parts = pack.run.stored(q[0], k[0], v[0], bool(window), rope)
        scale = given.get("scaling") or q.shape[-1] ** -0.5
        rest = (window, given.get("softcap"), given.get("s_aux"))
        outputs = [
            pack.run.attend(Attention(one_q, one_k, one_v, scale, decoded, *rest))
            for one_q, one_k, one_v, decoded in zip(
                *(x.split(pack.lengths, 1) for x in parts),
                pack.decoded.split(pack.lengths),
                strict=True,
            )
        ]
        return torch.cat([one.transpose(0, 1) for one in outputs])[None], None

    def cache_latent(self, latent: Tensor) -> Tensor:
        run = self.pack.run
        return run.cached(latent, run.cache_formats(False)[0], False)

    def mix_experts(self, module: nn.Module, *given: Tensor, **named: Tensor) -> Tensor:
        inputs = (*given, *named.values())
        return self.pack.run.mix_experts(module, self.weights.experts[module], *inputs)

    def recur(self, mix: Callable[[Tensor], Tensor], hidden_states: Tensor, **_: Any) -> Tensor:
        """One sequence at a time, so that no state goes from one to the next."""
        pack = self.pack
        change = pack.run.change_at("recurrence")
        both = hidden_states.split(pack.lengths, 1), pack.decoded.split(pack.lengths)
        outputs = [change(mix, x, d) if change else mix(x) for x, d in zip(*both, strict=True)]
        return torch.cat(outputs, 1)

    @contextmanager
    def rope_of(self, pack: Pack) -> Iterator[None]:
        tables = [
            (module, name, table)
            for module in self.rotaries
            for name, table in module.named_buffers()
            if name.endswith("inv_freq")
        ]
        of_base, of_position = pack.run.change_at("rope"), pack.run.change_at("position")
        hooks = [
            module.register_forward_pre_hook(
                lambda _, given, named: shifted(given, named, of_position, pack.decoded),
                with_kwargs=True,
            )
            for module in (self.rotaries if of_position else [])
        ]
        for module, name, table in tables:
            setattr(module, name, of_base(table) if of_base else table)
        yield
        for module, name, table in tables:
            setattr(module, name, table)
        for hook in hooks:
            hook.remove()

    def around_layers(
        self, pack: Pack, layer: Callable[..., Tensor], head: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """The model's own forward, with stand-ins for its layers and its head."""
        self.pack = pack
        self.head.forward = head
        for one in self.layers:
            one.forward = layer
        positions = torch.cat([torch.arange(length) for length in pack.lengths]).to(pack.ids)
        with self.rope_of(pack):
            result = self.whole(pack.ids[None], position_ids=positions[None], use_cache=False)
        for one in self.layers:
            del one.forward
        logits: Tensor = result.logits
        return logits

    def begin(self, pack: Pack) -> None:
        def note(hidden: Tensor, *given: Any, **named: Any) -> Tensor:
            if pack.calls and hidden is not pack.hidden:
                raise self.unfit("works on its hidden state between layers")
            pack.hidden = hidden
            pack.calls.append((given, named))
            return hidden

        self.around_layers(pack, note, lambda x: x[..., :1])
        if draw := pack.run.twin.draw:
            # Too little to cost anything, and enough to make rounding fall otherwise.
            noise = torch.randn(pack.hidden.shape, generator=torch.Generator().manual_seed(draw))
            pack.hidden = pack.hidden * (1 + 2**-10 * noise.to(pack.hidden))

    def step(self, index: int, pack: Pack) -> None:
        self.pack = pack
        pack.run.layer = index
        given, named = pack.calls[index]
        pack.hidden = pack.run.narrow(self.layers[index](pack.hidden, *given, **named))
        pack.run.layer = pack.run.last_input = None

    def head_input(self, pack: Pack) -> Tensor:
        if self.attention_calls == 0:
            raise self.unfit("does not use transformers' attention interface")
        seen: list[Tensor] = []

        def keep(x: Tensor) -> Tensor:
            seen.append(x[0])
            return x[..., :1]

        self.around_layers(pack, lambda *_, **__: pack.hidden, keep)
        return seen[0]

    def finish_logits(self, pack: Pack, raw: Tensor) -> Tensor:
        """Scaled or capped, as the model does that after its head."""
        one = Pack(pack.run, pack.ids[:1], [1], pack.decoded[:1])
        return self.around_layers(one, lambda x, *_, **__: x, lambda _: raw[None])[0]

    def unfit(self, why: str) -> CannotScore:
        return CannotScore(
            f"the architecture {self.config.model_type} {why}, so it cannot be a reference; "
            "use quantgate compare with a baseline"
        )


def is_recurrent(module: nn.Module) -> bool:
    return any(isinstance(child, nn.Conv1d) for child in module.children())


def shifted(given: tuple[Any, ...], named: dict[str, Any], change: Any, decoded: Tensor) -> Call:
    if "position_ids" in named:
        return given, {**named, "position_ids": change(named["position_ids"], decoded)}
    return (given[0], change(given[1], decoded), *given[2:]), named
