"""Time PyTorch's FP64 causal SDPA for bench/speed: torch_attention.py THREADS TOKENS."""

import json
import sys
import time

import torch


def pattern(tokens: int, stride: int) -> torch.Tensor:
    """The input of reference_speed.cpp, in the layout that SDPA is fastest on."""
    values = (torch.arange(tokens * 8 * 128) * stride % 1009).double() / 256 - 2
    return values.view(1, tokens, 8, 128).transpose(1, 2).contiguous()


def main(threads: int, tokens: int) -> None:
    torch.set_num_threads(threads)
    q, k, v = (pattern(tokens, stride) for stride in (389, 577, 761))
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        seconds.append(time.perf_counter() - start)
    result = {"seconds": min(seconds), "norm": out.norm().item(), "version": torch.__version__}
    print(json.dumps(result))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
