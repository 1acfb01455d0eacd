"""The folder of a model of a few layers. quantgate makes its weights."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from .scorer_model import with_infinities

Json = dict[str, Any]
PATTERNS = ("hybrid_override_pattern",)  # a letter for each layer


class CannotProbe(Exception):
    """Its text names the cause and the fix."""


def cut_short(given: Json, layers: int, vocabulary: int) -> Json:
    """Layers keep their numbers, so that a quantization config still names the right ones."""
    config: Json = json.loads(json.dumps(given), object_hook=with_infinities)
    text = config.get("text_config") or config
    whole = text.get("num_hidden_layers") or len(text.get("layers_block_type") or ())
    for key, value in text.items():
        is_by_layer = isinstance(value, list) and "layer" in key and "ids" not in key
        if (is_by_layer or key in (*PATTERNS, "moe_layer_freq")) and hasattr(value, "__len__"):
            text[key] = value[:layers] if len(value) == whole else value
    if "num_hidden_layers" in text:
        text["num_hidden_layers"] = min(layers, whole)
    text["vocab_size"] = vocabulary
    for place in (config, text):
        place.pop("auto_map", None)
        if "final_logit_softcapping" in place:
            place["final_logit_softcapping"] = None  # it would level the best tokens
        # With a head of its own, the model writes the tokens that we design.
        if not str(config.get("model_type")).startswith("gemma"):
            place["tie_word_embeddings"] = False
        special = [key for key in place if key.endswith(("_token_id", "_token_index"))]
        place.update({key: 1 + i for i, key in enumerate(special) if place[key] is not None})
    text.setdefault("pad_token_id", None)
    return config


def outline(given: Json, layers: int, vocabulary: int) -> Json:
    """The tensors that transformers would save, with no memory taken for them."""
    fields = cut_short(given, layers, vocabulary)
    kind, architecture = fields.get("model_type"), (fields.get("architectures") or [""])[0]
    known = kind in hf.CONFIG_MAPPING and hasattr(hf, architecture)
    if not known or int(hf.__version__.split(".")[0]) < 5:
        raise CannotProbe(
            f"transformers {hf.__version__} is under 5, or has no {architecture or kind}, and a "
            "model's own code is never run; give --python one with a later transformers, or probe "
            "without --model"
        )
    from transformers.core_model_loading import revert_weight_conversion

    for place in (fields, fields.get("text_config") or {}):
        place.pop("quantization_config", None)
    config = hf.CONFIG_MAPPING[kind].from_dict(fields)
    with torch.device("meta"):
        model = getattr(hf, architecture)._from_config(config)
    state = model.state_dict()
    if getattr(config, "tie_word_embeddings", False):
        state.pop("lm_head.weight", None)
    return {
        "config": config.get_text_config().to_dict(),
        "tensors": {
            name: list(tensor.shape)
            for name, tensor in revert_weight_conversion(model, state).items()
        },
    }


class Folder:
    """It is removed when this process ends, however that comes about."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="quantgate-layers-"))
        self.shards = 0
        self.remover = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; rm -rf "$0"', self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def add_shard(self, payload: bytes) -> None:
        self.shards += 1
        try:
            (self.path / f"model-{self.shards:05}.safetensors").write_bytes(payload)
        except OSError as error:
            raise CannotProbe(
                f"cannot write the small model in {self.path}: {error.strerror}; set TMPDIR for "
                "--python to a folder with room for a few of the model's layers"
            ) from error

    def add_configs(self, request: Json) -> None:
        config = cut_short(request["config"], request["layers"], request["vocabulary"])
        for name, fields in {"config.json": config, **request["other_files"]}.items():
            if fields is not None:
                (self.path / name).write_text(json.dumps(fields))
