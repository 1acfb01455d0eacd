"""What a GGUF file says of its model, in transformers' words."""

from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from .scorer_weights import CannotScore

ARCHITECTURES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "granite": "granite",
    "granitemoe": "granitemoe",
}
KEYS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "max_position_embeddings": "context_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "rope_theta": "rope.freq_base",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "attention_multiplier": "attention.scale",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
}


def config_of(metadata: dict[str, Any], vocabulary: int) -> dict[str, Any]:
    name = metadata.get("general.architecture", "")
    own = {key.removeprefix(f"{name}."): value for key, value in metadata.items()}
    scaling = own.get("rope.scaling.type", "none")
    if name not in ARCHITECTURES or scaling != "none":
        raise CannotScore(
            f"of GGUF files, only {', '.join(ARCHITECTURES)} with no RoPE scaling can be a "
            f"reference, and this is {name} with {scaling}; use quantgate compare with a baseline"
        )
    config = {ours: own[theirs] for ours, theirs in KEYS.items() if theirs in own}
    is_mixtral = name == "llama" and config.get("num_local_experts")
    return config | {
        "model_type": "mixtral" if is_mixtral else ARCHITECTURES[name],
        "vocab_size": vocabulary,
        "norm_topk_prob": True,
    }


def tokenizer_of(kind: str, tokens: list[str], merges: list[str]) -> Tokenizer:
    """It decodes as the model's does. It may cut a text otherwise, so counts are checked."""
    pairs = [tuple(merge.split(" ", 1)) for merge in merges]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, pairs))
    if kind == "gpt2":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer
