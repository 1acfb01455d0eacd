#!/usr/bin/env python3
"""Shows how far a server's logprobs are from a plain forward pass in transformers.

    python3 reproduce.py MODEL        the logprobs that were recorded, in case.json
    python3 reproduce.py MODEL URL    those of the server at URL now, from the same prompt

MODEL is a folder, a Hub name or a GGUF file. Exits 1 while the gap is there, 0 if it is not, and 2
if it cannot run. A server gets the key in SERVER_API_KEY, if any.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any


def call(url: str, body: dict[str, Any] | None = None) -> Any:
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("SERVER_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers)
    with urllib.request.urlopen(request, timeout=600) as reply:
        return json.load(reply)


def ask(url: str, case: dict[str, Any]) -> None:
    """As vLLM and llama.cpp name their tokens."""
    root = url.rstrip("/").removesuffix("/v1") + "/v1"
    body = {
        "model": call(f"{root}/models")["data"][0]["id"],
        "prompt": case["prompt_ids"],
        "max_tokens": len(case["lists"]),
        "temperature": 0,
        "logprobs": 10,
        "return_tokens_as_token_ids": True,
    }
    given = call(f"{root}/completions", body)["choices"][0]["logprobs"]
    if "content" in given:
        case["ids"] = [step["id"] for step in given["content"]]
        tops = [{t["id"]: t["logprob"] for t in step["top_logprobs"]} for step in given["content"]]
    else:
        case["ids"] = [int(name.split(":")[1]) for name in given["tokens"]]
        tops = [{t.split(":")[1]: lp for t, lp in top.items()} for top in given["top_logprobs"]]
    case["lists"] = [{"step": step, "logprobs": top} for step, top in enumerate(tops) if top]


def main() -> int:
    import torch
    from transformers import AutoModelForCausalLM

    if len(sys.argv) not in (2, 3):
        print(__doc__, file=sys.stderr)
        return 2
    case = json.loads(Path(__file__).with_name("case.json").read_bytes())
    if len(sys.argv) == 3:
        ask(sys.argv[2], case)
    path = Path(sys.argv[1])
    place, file = (path.parent, {"gguf_file": path.name}) if path.is_file() else (sys.argv[1], {})
    model = AutoModelForCausalLM.from_pretrained(place, dtype=torch.float32, **file)
    with torch.no_grad():
        logits = model(torch.tensor([case["prompt_ids"] + case["ids"]])).logits[0]
    rows = []
    for one in case["lists"]:
        tokens = [int(token) for token in one["logprobs"]]
        right = logits[len(case["prompt_ids"]) - 1 + one["step"], tokens].log_softmax(0)
        served = torch.tensor([float(x) for x in one["logprobs"].values()]).log_softmax(0)
        best = int(right.argmax())
        kl = min(float((right.exp() * (right - served)).sum()), 10)
        rows.append((kl, one["step"], tokens[best], right[best].exp(), served[best].exp()))
    print("step   token  transformers  server      KL")
    for kl, step, token, by_reference, by_server in sorted(rows, reverse=True)[:8]:
        print(f"{step:4}{token:8}{by_reference:14.3f}{by_server:8.3f}{kl:8.3f}")
    mean = sum(row[0] for row in rows) / len(rows)
    print(f"\n{mean:.4f} nats a token over {len(rows)} tokens.")
    print(f"Rounding to {case['twin']} cost {case['twin_kl']:.4f} on the recorded answer.")
    return int(mean > (case["kl"] + case["twin_kl"]) / 2)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception as error:
        print(f"cannot run: {error!r}", file=sys.stderr)
        sys.exit(2)
