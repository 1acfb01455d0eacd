"""vLLM's own engine, in this process, with taps on its model."""

import os

# Before vLLM is imported. What it compiles holds our taps, so it must not be kept.
os.environ.update(
    VLLM_ENABLE_V1_MULTIPROCESSING="0",
    VLLM_DISABLE_COMPILE_CACHE="1",
    VLLM_USE_AOT_COMPILE="0",
    VLLM_NO_USAGE_STATS="1",
    VLLM_HOST_IP="127.0.0.1",
)

from functools import partial
from pathlib import Path
from typing import Any

import torch
import vllm
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.model_executor.model_loader.base_loader import BaseModelLoader
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.llm_engine import LLMEngine
from vllm.v1.worker.worker_base import WorkerWrapperBase

from .adapter import version_of
from .layers_modules import describe_taps, tap_model, wrap
from .layers_taps import BOARD, Json

MOST_SEQUENCES = 32
SPARE_CACHE = 1 << 30  # for recurrent states, and the other requests
ONE_DEVICE = (
    "tensor_parallel_size",
    "pipeline_parallel_size",
    "data_parallel_size",
    "decode_context_parallel_size",
)


def parse(folder: Path, words: list[str]) -> Any:
    parser = FlexibleArgumentParser()
    ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))
    flags = parser.parse_args(["serve", str(folder), *words])
    flags.model = flags.tokenizer = str(folder)
    return EngineArgs.from_cli_args(flags)


def fit_to_the_small_model(flags: Any) -> list[str]:
    """Returns the changes that may lead vLLM to other kernels than the user's."""
    changes = [f"{name}=1" for name in ONE_DEVICE if getattr(flags, name) != 1]
    vars(flags).update(
        dict.fromkeys(ONE_DEVICE, 1),
        distributed_executor_backend="uni",
        skip_tokenizer_init=True,
        language_model_only=True,
        reasoning_parser="",
        tokenizer_mode="auto",
        hf_config_path=None,
        load_format="auto",
        kv_transfer_config=None,
        max_num_seqs=min(flags.max_num_seqs or MOST_SEQUENCES, MOST_SEQUENCES),
    )
    drafts = flags.speculative_config
    if drafts and drafts.get("model") not in (None, "ngram"):
        changes.append("n-gram drafts in place of the draft model's")
        count = drafts.get("num_speculative_tokens", 3)
        flags.speculative_config = {"method": "ngram", "num_speculative_tokens": count}
    return changes


def design_drafter(loader: Any, model: torch.nn.Module, config: Any) -> None:
    """An MTP head that weighs a token's embedding against the last one's, and so drafts the next
    token about as often as it repeats this one."""
    DummyModelLoader.load_weights(loader, model, config)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data.fill_(1)
        elif name.endswith(("fc.weight", "eh_proj.weight")) and weight.element_size() > 1:
            size = len(weight)
            shares = (0.5 + torch.arange(size) % 2).diag()
            weight.data.copy_(torch.cat((torch.eye(size), shares), 1))


def note_positions(given: tuple[Any, ...], named: Json) -> tuple[Any, ...]:
    positions = named["positions"]
    positions = positions[0] if positions.ndim > 1 else positions  # M-RoPE has three alike
    BOARD.positions[: len(positions)].copy_(positions)
    return given


def tap_the_engine() -> None:
    load_model, execute_model = BaseModelLoader.load_model, WorkerWrapperBase.execute_model

    def load(loader: Any, *given: Any, **named: Any) -> Any:
        if BOARD.taps:
            loader.load_weights = partial(design_drafter, loader)
            return load_model(loader, *given, **named)
        model = load_model(loader, *given, **named)
        tap_model(model)
        wrap(model, note_positions)
        return model

    def execute(worker: Any, scheduler_output: Any, *given: Any, **named: Any) -> Any:
        BOARD.before_step()
        result = execute_model(worker, scheduler_output, *given, **named)
        BOARD.after_step(scheduler_output.total_num_scheduled_tokens)
        return result

    BaseModelLoader.load_model, WorkerWrapperBase.execute_model = load, execute


class Engine:
    def __init__(self, flags: Any, cache_bytes_per_token: int) -> None:
        self.changes = fit_to_the_small_model(flags)
        self.kv_dtype: str = flags.kv_cache_dtype
        self.requests = 0
        # The context stays the user's, since vLLM chooses kernels by it.
        if flags.kv_cache_memory_bytes is None and flags.num_gpu_blocks_override is None:
            context = flags.create_model_config().max_model_len
            flags.kv_cache_memory_bytes = context * cache_bytes_per_token + SPARE_CACHE
        flags.gpu_memory_utilization = 0.02  # it refuses to start with less than this free
        tap_the_engine()
        self.engine = LLMEngine.from_engine_args(flags, UsageContext.OPENAI_API_SERVER)

    def describe(self) -> Json:
        config = self.engine.vllm_config
        model, cache, drafts = config.model_config, config.cache_config, config.speculative_config
        graphs = config.compilation_config.cudagraph_mode
        kv_dtype = next((x for x in (cache.cache_dtype, self.kv_dtype) if x != "auto"), model.dtype)
        is_stored_so = getattr(model.hf_config, "quantization_config", None) is not None
        on_gpu = BOARD.ids.is_cuda
        return {
            "limits": {
                "context": model.max_model_len,
                "step_tokens": config.scheduler_config.max_num_batched_tokens,
                "page_size": cache.block_size,
                "drafts": drafts.num_speculative_tokens if drafts else 0,
                "has_graphs": on_gpu and graphs.name != "NONE",
                "quantizes_at_load": bool(model.quantization) and not is_stored_so,
                "kv_dtype": str(kv_dtype).removeprefix("torch."),
            },
            "settings": {
                "engine_version": vllm.__version__,
                "flashinfer-python": version_of("flashinfer-python"),
                "torch": torch.__version__,
                "gpu": torch.cuda.get_device_name() if on_gpu else "none, so no GPU code runs",
                "graph_mode": graphs.name if on_gpu else "off",
                "page_size": cache.block_size,
                "speculation": f"{drafts.method}, {drafts.num_speculative_tokens}"
                if drafts
                else "off",
                "flags_changed": ", ".join(self.changes) or "none",
            },
            "taps": describe_taps(),
        }

    def design(self, tap: str, payload: bytes) -> None:
        BOARD.design(tap, payload)

    def run(self, requests: list[Json]) -> bytes:
        BOARD.begin()
        names = [str(self.requests + i) for i in range(len(requests))]
        self.requests += len(requests)
        for name, request in zip(names, requests, strict=True):
            sampling = vllm.SamplingParams(
                temperature=0, max_tokens=request["new_tokens"], ignore_eos=True, detokenize=False
            )
            self.engine.add_request(name, {"prompt_token_ids": request["prompt"]}, sampling)
        written = {}
        while self.engine.has_unfinished_requests():
            for output in self.engine.step():
                written[output.request_id] = list(output.outputs[0].token_ids)
        return BOARD.end([written[name] for name in names])
