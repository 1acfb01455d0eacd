"""What scripts/gpu-checks runs, the most wanted first."""

import shlex
from dataclasses import dataclass
from pathlib import Path

CUDA = "{cuda}"  # the backend cuda, or cuda-host in a rehearsal


@dataclass(frozen=True)
class Run:
    name: str
    flags: str  # of quantgate probe, as a shell splits them
    only: str = ""
    cause: str | None = None  # that it must fail with; without one it must pass
    unpacked: str | None = None  # why a pack cannot run it
    cause_on_sm90: str | None = None  # in place of `cause`, on Hopper
    script: str = ""  # in place of a probe; it must exit 0

    @property
    def needs_python(self) -> bool:
        return CUDA not in self.flags or "--writer" in self.flags


@dataclass(frozen=True)
class Step:
    name: str
    about: str
    runs: list[Run]
    on_host: bool = True  # whether any of it runs with no GPU


NVFP4_CACHE = "kv-*/nvfp4/* attention/nvfp4/*"
OURS = f"--backend {CUDA}"
TRITON = "--backend vllm --kernel triton"
FLASHINFER = "--backend flashinfer"
NO_WHOLE_VLLM = "vLLM's compiled kernels do not fit in a pack"
MTP = """--speculative-config '{"method": "mtp", "num_speculative_tokens": 3}'"""


def layers(model: str, engine_args: str = "") -> Run:
    config = Path(__file__).resolve().parents[1] / f"fixtures/layers/{model}.json"
    flags = ["--backend", "vllm", "--model", str(config)]
    flags += ["--engine-args", engine_args] if engine_args else []
    return Run(f"layers-{model}", shlex.join(flags), unpacked=NO_WHOLE_VLLM)


STEPS = [
    Step(
        "cuda",
        "our own kernels, cuBLAS and cuBLASLt",
        [
            Run("cuda", OURS),
            Run("cuda-swizzled", f"{OURS} --kernel swizzled", NVFP4_CACHE),
            Run("cuda-swizzled-hnd", f"{OURS} --kernel swizzled-hnd", NVFP4_CACHE),
            Run("cuda-vector", f"{OURS} --kernel vector", "gemm/fp8/* moe/fp8/*"),
            Run(
                "cuda-mismatch",
                f"{OURS} --kernel kv-write=swizzled",
                "kv-pair/nvfp4/*",
                "v-scale-swizzle",
            ),
            Run(
                "cuda-frozen-graph",
                f"{OURS} --plant graph-freezes-lengths",
                "*/graph",
                "graph-replay",
            ),
        ],
    ),
    Step(
        "vllm-triton",
        "vLLM's Triton kernels",
        [
            Run("vllm-triton-fp8", TRITON, "kv-*/fp8/* attention/fp8/*"),
            Run("vllm-triton-weights", TRITON, "*/fp8-block/* moe/fp8/* moe/bf16/*"),
            Run("vllm-triton-fp8-gemm", TRITON, "gemm/fp8/*", cause_on_sm90="accumulation"),
            Run("vllm-triton-e5m2", TRITON, "kv-write/fp8-e5m2/*", "element-type"),
            Run("vllm-triton-bf16", TRITON, "kv-*/bf16/* attention/bf16/*"),
            Run("vllm-triton-layers", TRITON, "mla/* delta/* grouped-gemm/bf16/*"),
            Run("vllm-triton-queries", f"{TRITON}-fp8-queries", "attention/fp8/*"),
        ],
    ),
    Step(
        "flashinfer-nvfp4",
        "FlashInfer's NVFP4 writers, and FA2 on that cache",
        [
            Run("flashinfer-append", FLASHINFER, "kv-write/nvfp4/*"),
            Run("flashinfer-fa2-nvfp4", FLASHINFER, "kv-pair/nvfp4/* attention/nvfp4/*"),
            Run(
                "flashinfer-mismatch",
                f"{OURS} --writer flashinfer --kernel kv-write=whole-cache",
                "kv-pair/nvfp4/*",
                "v-scale-swizzle",
            ),
        ],
    ),
    Step(
        "quantizers",
        "torchao and compressed-tensors",
        [
            Run(
                "torchao",
                "--backend torchao",
                "quantize/*fp4/* quantize/mxfp8/* quantize/fp8-block/*",
            ),
            Run("torchao-fp8", "--backend torchao", "quantize/fp8/*", "zero-groups"),
            Run("compressed-tensors", "--backend compressed-tensors", "quantize/*"),
        ],
    ),
    Step(
        "flashinfer-fa2",
        "FlashInfer's FA2 on the other caches",
        [
            Run(f"flashinfer-fa2-{name}", FLASHINFER, f"attention/{name}/*")
            for name in ("fp8", "bf16", "fp8-e5m2")
        ],
        on_host=False,
    ),
    Step(
        "flashinfer-xqa",
        "FlashInfer's XQA and trtllm-gen",
        [
            Run(f"flashinfer-{reader}", f"{FLASHINFER} --kernel {reader}", "attention/*")
            for reader in ("xqa", "trtllm-gen")
        ],
        on_host=False,
    ),
    Step(
        "installed",
        "a whole vLLM's default kernels, and FlashInfer's GEMMs and MoE layers",
        [
            Run("vllm", "--backend vllm", unpacked=NO_WHOLE_VLLM),
            Run(
                "flashinfer-weights",
                FLASHINFER,
                "quantize/* gemm/* moe/*",
                unpacked="a pack leaves out the sources of FlashInfer's GEMMs and MoE layers",
            ),
        ],
        on_host=False,
    ),
    Step(
        "layers",
        "a few layers as vLLM serves them, under its graphs",
        [layers("hybrid", f"--kv-cache-dtype fp8 {MTP}"), layers("latent"), layers("sliding")],
        on_host=False,
    ),
    Step(
        "reference-speed",
        "the reference model's speed",
        [
            Run(
                "reference-speed",
                "",
                unpacked="it needs a build, and the small model",
                script="bench/reference-speed cuda",
            )
        ],
        on_host=False,
    ),
]
