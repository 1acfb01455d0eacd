"""The model's tokenizer, for a server that names no ids, and to check one that does."""

from collections import Counter
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self.tokenizer = tokenizer
        self.size = size

    @cached_property
    def spellings(self) -> list[str]:
        """Empty for a token that its text does not tell from another."""
        texts = self.tokenizer.decode_batch([[token] for token in range(self.size)])
        counts = Counter(texts)
        return [text if counts[text] == 1 and "\ufffd" not in text else "" for text in texts]

    def identify(self, answer: dict[str, Any]) -> dict[str, Any]:
        """Fills in the ids, as far as they are sure, and gives the text that they stand for."""
        prompt = answer["prompt_ids"] or self.tokenizer.encode(answer["prompt"]).ids
        ids = answer["ids"]
        if not ids and answer["pieces"]:
            ids = [self.by_spelling.get(piece) for piece in answer["pieces"]] + [None]
            ids = ids[: ids.index(None)]
        elif not ids:
            ids = self.tokenizer.encode(answer["text"], add_special_tokens=False).ids
        fits = all(token < self.size for token in (*prompt, *ids))
        return {
            "prompt_ids": prompt,
            "ids": ids,
            "prompt": self.tokenizer.decode(prompt) if fits else "",
            "pieces": [self.spellings[token] for token in ids] if fits else [],
        }

    @cached_property
    def by_spelling(self) -> dict[str, int]:
        return {text: token for token, text in enumerate(self.spellings) if text}
