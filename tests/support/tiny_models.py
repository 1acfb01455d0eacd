"""Tiny random models, and a server for one that decodes through transformers' own cache.

    tiny_models.py write FOLDER NAME...    FOLDER/NAME, with its logits in FOLDER/NAME.json
    tiny_models.py serve MODEL PORT [WORD...]

The words are `plain` (no route but OpenAI's), `no-logprobs` and `forgets` (the recurrent state).
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SIZES = {
    "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 512,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "initializer_range": 0.12,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
}  # fmt: skip
ROUTED = SIZES | {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
DELTA = ROUTED | {
    "layer_types": ["linear_attention", "full_attention"], "num_experts": 4,
    "shared_expert_intermediate_size": 32, "linear_key_head_dim": 16, "linear_value_head_dim": 16,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4,
}  # fmt: skip
LATENT = ROUTED | {
    "num_key_value_heads": 4, "q_lora_rank": 32, "kv_lora_rank": 32, "v_head_dim": 32,
    "qk_nope_head_dim": 32, "qk_rope_head_dim": 64, "n_routed_experts": 4, "n_group": 1,
    "topk_group": 1, "first_k_dense_replace": 1,
}  # fmt: skip
MAMBA = ROUTED | {
    "layers_block_type": ["mamba", "moe", "attention"], "n_routed_experts": 4, "n_groups": 2,
    "mamba_num_heads": 8, "mamba_head_dim": 16, "ssm_state_size": 16,
    "moe_shared_expert_intermediate_size": 32,
}  # fmt: skip
del MAMBA["num_hidden_layers"]
SLIDING = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
CONFIGS = {
    "llama": lambda: hf.LlamaConfig(**SIZES, tie_word_embeddings=True),
    "qwen3": lambda: hf.Qwen3Config(**SIZES),
    "mistral": lambda: hf.MistralConfig(**SIZES, sliding_window=12),
    "gemma2": lambda: hf.Gemma2Config(**SIZES | SLIDING, attn_logit_softcapping=2.0),
    "gemma3": lambda: hf.Gemma3TextConfig(**SIZES | SLIDING),
    "mixtral": lambda: hf.MixtralConfig(**SIZES | EXPERTS),
    "granitemoe": lambda: hf.GraniteMoeConfig(**SIZES | EXPERTS, logits_scaling=0.5),
    "qwen3_moe": lambda: hf.Qwen3MoeConfig(**ROUTED, num_experts=4),
    "glm4_moe": lambda: hf.Glm4MoeConfig(**ROUTED, n_routed_experts=4),
    "gpt_oss": lambda: hf.GptOssConfig(**SIZES | SLIDING | EXPERTS),
    "deepseek_v3": lambda: hf.DeepseekV3Config(**LATENT),
    "qwen3_next": lambda: hf.Qwen3NextConfig(**DELTA),
    "qwen3_5_moe": lambda: hf.Qwen3_5MoeConfig(text_config=DELTA, vision_config=VISION),
    "nemotron_h": lambda: hf.NemotronHConfig(**MAMBA),
}


def tokenizer_for(name):
    """Mistral's is not the others'."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="never")
    text = Path(__file__).read_text()
    alphabet = [chr(code) for code in (10, *range(33, 127))]
    trainer = trainers.BpeTrainer(vocab_size=512, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([text[::-1] if name == "mistral" else text], trainer)
    return tokenizer


def class_of(config):
    has_a_tower = hasattr(config, "vision_config")
    return hf.AutoModelForImageTextToText if has_a_tower else hf.AutoModelForCausalLM


def write(folder, name):
    torch.manual_seed(0)
    config = CONFIGS[name]()
    model = class_of(config).from_config(config, attn_implementation="eager").eval()
    for key, tensor in model.state_dict().items():
        if key.endswith("A_log"):
            tensor.fill_(-4)  # a state that lasts
        elif tensor.ndim == 1 or key.endswith("bias"):
            tensor.add_(0.1 * torch.randn_like(tensor))
    model.save_pretrained(folder / name)
    tokenizer_for(name).save(str(folder / name / "tokenizer.json"))
    cases = []
    for length in (70, 37):
        ids = torch.randint(3, 512, (1, length))
        logits, tokens = model(ids, use_cache=False).logits[0, 8:].topk(10)
        gaps = 1000 * (logits[:, :1] - logits)
        cases.append({"ids": ids[0], "tokens": tokens.flatten(), "gaps": gaps.flatten()})
    (folder / f"{name}.json").write_text(json.dumps(cases, default=torch.Tensor.tolist))


def serve(folder, port, words):
    model = class_of(hf.AutoConfig.from_pretrained(folder)).from_pretrained(folder)
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    is_plain = "plain" in words

    def ids_of(body):
        prompt = (
            "user: " + body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        )
        return tokenizer.encode(prompt).ids if isinstance(prompt, str) else prompt

    def name_of(token):
        return tokenizer.decode([token]) if is_plain else f"token_id:{token}"

    def complete(body):
        ids, written, lists = ids_of(body), [], []
        cache = hf.DynamicCache(config=model.config.get_text_config())
        torch.manual_seed(body.get("seed", 0))
        for step in range(body["max_tokens"]):
            given = torch.tensor([written[-1:] or ids])
            logprobs = model(given, past_key_values=cache).logits[0, -1].log_softmax(0)
            if step == 0 and "forgets" in words:
                states = cache.layers[0].recurrent_states
                for state in states.values() if isinstance(states, dict) else [states]:
                    state.zero_()
            is_greedy = body.get("temperature") == 0
            written.append(int(logprobs.argmax() if is_greedy else logprobs.exp().multinomial(1)))
            top = zip(*logprobs.topk(int(body.get("logprobs") or 0)), strict=True)
            lists.append({name_of(int(token)): float(logprob) for logprob, token in top})
        text = tokenizer.decode(written)
        choice = {"text": text, "finish_reason": "length"}
        if "messages" in body:
            choice["message"] = {"content": text}
        elif body.get("logprobs"):
            choice["logprobs"] = {"tokens": list(map(name_of, written)), "top_logprobs": lists}
        if not is_plain:
            choice["token_ids"] = written
        usage = {"prompt_tokens": len(ids), "completion_tokens": len(written)}
        return {"choices": [choice], "usage": usage}

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, document):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        def do_GET(self):
            entry = {"id": "tiny", "root": folder, "owned_by": "me" if is_plain else "vllm"}
            self.reply(200 if self.path == "/v1/models" else 404, {"data": [entry]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/tokenize":
                self.reply(200, {"tokens": ids_of(body)})
            elif body.get("logprobs") and "no-logprobs" in words:
                self.reply(400, {"error": {"message": "logprobs are not supported"}})
            else:
                self.reply(200, complete(body))

    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


torch.set_grad_enabled(False)
torch.set_num_threads(1)
if sys.argv[1] == "write":
    for one in sys.argv[3:] or CONFIGS:
        write(Path(sys.argv[2]), one)
else:
    serve(sys.argv[2], sys.argv[3], sys.argv[4:])
