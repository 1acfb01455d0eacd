"""Shows that each check of hold_to_source.py can fail, and that its healthy twin passes.

The claims are planted against the real sources of a few releases, whose behaviour is known.
"""

import sys

from hold_to_source import hold
from validators import CHAT, COMPLETIONS

OLD_VLLM, NEW_VLLM, OLD_SGLANG, NEW_SGLANG = "0.25.1", "0.36.0", "0.5.15", "1.0.1"
VLLM, SGLANG = [OLD_VLLM, NEW_VLLM], [OLD_SGLANG, NEW_SGLANG]
ENGINE_LINE = r"Initializing a V\d LLM engine .*"


def chat(**fields):
    messages = [{"role": "user", "content": "Hello"}]
    return {"route": CHAT, "body": {"model": "m", "messages": messages, "max_tokens": 4} | fields}


def rules(**patterns):
    return [{"setting": setting, "pattern": pattern} for setting, pattern in patterns.items()]


VLLM_CLAIMS = {
    "requests": [
        chat(cache_salt="a-b", logprobs=True, top_logprobs=20, thinking_token_budget=8),
        chat(cache_salt="a/b"),
        chat(top_p=2),  # SamplingParams' own check
        chat(logprobs=True, top_logprobs=21),  # verify()
        chat(stream=True, stream_options={"include_usag": True}),
        {"route": COMPLETIONS, "body": {"prompt": [1], "top_logprobs": 1, "cache_prompt": False}},
        {"route": "/tokenize", "body": {"prompt": "Hello"}},
        {"route": "/detokenize", "body": {"tokens": "Hello"}},
        {"route": "/nowhere", "body": {}},
    ],
    "may_ignore": ["top_logprobs", "n_probs"],
    "refused": [chat(cache_salt="a/b"), chat(cache_salt="a-b")],
    "metrics": [
        "vllm:generation_tokens_total",
        "vllm:prompt_tokens",
        "vllm:cache_config_info_total",
    ],
    "labels": {"vllm:cache_config_info": ["sliding_window_cache_dtype", "kv_dtype"]},
    "fields": ["scheduler_config.max_num_seqs", "scheduler_config.max_num_sequences"],
    "log_rules": rules(
        context=ENGINE_LINE + r" max_seq_len=(\d+)",
        graphs=ENGINE_LINE + r"CUDAGraphMode\.(\w+)",
        renamed=ENGINE_LINE + r" max_model_length=(\d+)",
        reordered=ENGINE_LINE + r" max_seq_len=\d+.* tokenizer_mode=(\w+)",
        flag=r"non-default args:.*'max_num_sequences': (\d+)",
        lowered=r"Using (\w+) attention backend out",
        excused=r"Using (\w+) attention backend out of",
    ),
    "may_lack": ["excused"],
    "log_marks": ["Application startup complete", "Application startup finished"],
    "kv_dtypes": ["auto", "fp8"],
}
VLLM_VIOLATIONS = {
    "refuses requests[1]: Parameter 'cache_salt'": [NEW_VLLM],
    "refuses requests[2]": VLLM,
    "refuses requests[3]": VLLM,
    "ignores the field stream_options.include_usag": VLLM,
    "ignores the field cache_prompt": VLLM,
    "refuses requests[7]": VLLM,
    "requests[8] could not be checked": VLLM,
    "no request has n_probs": VLLM,
    "does not refuse refused[1]": VLLM,
    "named vllm:prompt_tokens": VLLM,
    "named vllm:cache_config_info_total": VLLM,
    "no label kv_dtype": VLLM,
    "no field scheduler_config.max_num_sequences": VLLM,
    **{f"the {setting} rule": VLLM for setting in ("renamed", "reordered", "flag")},
    **{f"finds {setting}": VLLM for setting in ("renamed", "reordered", "flag")},
    "finds lowered": [NEW_VLLM],
    "startup finished": VLLM,
    "cache type fp8_e5m2": VLLM,
    "cache type nvfp4_swa_fp8": [NEW_VLLM],
    "cache type float32": VLLM,  # only Mamba's state has it
}

SGLANG_CLAIMS = {
    "requests": [
        chat(cache_salt="a/b"),
        chat(top_p=2),  # SamplingParams.verify()
        chat(
            tools=[{"type": "function", "function": {"name": "f", "parameters": {"required": 1}}}]
        ),
        {"route": COMPLETIONS, "body": {"prompt": [1], "return_token_ids": True}},
        {"route": COMPLETIONS, "body": {"prompt": ""}},
    ],
    "metrics": ["sglang:generation_tokens_total", "sglang:generation_tokens"],
    "fields": ["kv_cache_dtype", "max_req_input_len", "cuda_graph_config.decode", "kv_dtype"],
    "log_rules": rules(
        as_class=r"server_args=.* kv_cache_dtype='(\w+)",
        as_dict=r"server_args=.*'kv_cache_dtype': '(\w+)",
        pool=r"KV Cache is allocated\. dtype: torch\.(\w+)",
    ),
    "log_marks": ["The server is fired up"],
    "kv_dtypes": ["auto", "fp8_e4m3"],
}
SGLANG_VIOLATIONS = {
    "refuses requests[1]": SGLANG,
    "refuses requests[2]: Tool 0": SGLANG,
    "ignores the field return_token_ids": [OLD_SGLANG],
    "refuses requests[4]": SGLANG,
    "named sglang:generation_tokens$": SGLANG,
    "no field kv_dtype": SGLANG,
    "finds as_class": [NEW_SGLANG],
    "finds as_dict": [OLD_SGLANG],
    "cache type fp4_e2m1$": [OLD_SGLANG],
    "cache type mxfp8": [NEW_SGLANG],
    "cache type float8_e4m3fnuz": SGLANG,
}


def mistakes(engine, versions, claims, expected):
    """A `$` in what is expected marks the end of the line."""
    found = {text + "$": where for text, where in hold(engine, versions, claims).violations.items()}
    for part, where in expected.items():
        seen = sorted({version for text in found if part in text for version in found[text]})
        if seen != where:
            yield f"{engine}: '{part}' was said of {seen}, not of {where}"
    for text in found:
        # The planted tables are short, so that this file need not list every cache type.
        unlisted = "cache type" in text and text[:-1].split()[-1] not in claims["kv_dtypes"]
        if not unlisted and not any(part in text for part in expected):
            yield f"{engine}: false alarm: {text[:-1]}"


def main():
    wrong = [
        *mistakes("vllm", VLLM, VLLM_CLAIMS, VLLM_VIOLATIONS),
        *mistakes("sglang", SGLANG, SGLANG_CLAIMS, SGLANG_VIOLATIONS),
    ]
    planted = len(VLLM_VIOLATIONS) + len(SGLANG_VIOLATIONS)
    print(*wrong, f"{planted} planted violations, {len(wrong)} mistakes", sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
