"""What the reference model's process can be asked. docs/reference-model.md has the method."""

from collections.abc import Callable
from typing import Any

import torch
import transformers as hf
from tokenizers import Tokenizer

from . import scorer_gguf
from .scorer_faults import MECHANISMS
from .scorer_model import Model
from .scorer_rounding import Format
from .scorer_scores import Scorer
from .scorer_tokens import Vocabulary
from .scorer_weights import Ask, CannotScore, Weights


class Session:
    def __init__(self, ask: Ask, on_progress: Callable[[float], None]) -> None:
        self.ask = ask
        self.on_progress = on_progress
        self.scorer: Scorer
        self.vocabulary: Vocabulary
        torch.set_grad_enabled(False)
        hf.logging.set_verbosity_error()

    def open(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            device = torch.empty(0, device=request["device"]).device
        except (RuntimeError, AssertionError) as error:
            raise CannotScore(
                f"PyTorch cannot use the device {request['device']}: {error}; "
                "give another --reference-device"
            ) from error
        weights = Weights(self.ask, device)
        if gguf := request["gguf"]:
            tokens, kind = request["tokens"], gguf.get("tokenizer.ggml.model")
            model = Model(scorer_gguf.config_of(gguf, len(tokens)), weights)
            tokenizer = scorer_gguf.tokenizer_of(kind, tokens, request["merges"])
        else:
            model = Model(request["config"], weights)
            tokenizer = Tokenizer.from_str(request["tokenizer"])
        names = model.stored_names()
        if request["has_rope_factors"]:  # Llama 3's, in GGUF
            names.append("rope_freqs")
            model.rotaries[0].inv_freq /= weights.tensor("rope_freqs").flatten()
        head = model.names[model.head if request["has_head"] else model.embedding]
        formats = {name: Format.read(one) for name, one in request["formats"].items()}
        self.scorer = Scorer(model, formats, head, request["kv_scales"], self.on_progress)
        self.vocabulary = Vocabulary(tokenizer, model.config.vocab_size)
        traits = model.traits()
        of_the_server = {"scaled-cache", "narrow-cache", "speculation"}
        return {
            "weights": [*names, head],
            "layers": len(model.layers),
            "architecture": model.config.model_type,
            "transformers": hf.__version__,
            "mechanisms": [
                {key: value for key, value in vars(one).items() if key != "change"}
                | {"name": name, "needs": sorted(one.needs & of_the_server)}
                for name, one in MECHANISMS.items()
                if one.needs <= traits | of_the_server
            ],
        }

    def identify(self, request: dict[str, Any]) -> dict[str, Any]:
        return {"answers": [self.vocabulary.identify(one) for one in request["answers"]]}

    def score(self, request: dict[str, Any]) -> dict[str, Any]:
        result = self.scorer.score(request)
        tokens = {token for each in result["candidates"].values() for token in each}
        spellings = {token: self.vocabulary.spellings[token] for token in sorted(tokens)}
        return result | {"spellings": spellings}

    def round(self, request: dict[str, Any]) -> dict[str, Any]:
        """So that the twin's rounding can be held to the reference library's."""
        values = torch.tensor(request["values"], device=self.scorer.model.weights.device)
        rounded = self.scorer.formats[request["format"]].round(values, request["global_scale"])
        return {"values": rounded.tolist()}
