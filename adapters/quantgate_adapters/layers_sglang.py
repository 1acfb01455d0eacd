"""SGLang's own engine. Its model lives in the scheduler's process, and so do the taps."""

import multiprocessing
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any

import sglang
import torch
from sglang.srt.arg_groups.overrides import resolved_view
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.server_args import prepare_server_args

from .layers_checkpoint import CannotProbe
from .layers_modules import describe_taps, tap_model
from .layers_taps import BOARD, Json

MOST_SEQUENCES = 32
POOL_TOKENS = 100_000  # for the longest prompt of --full


def leave_out_images() -> None:
    """The small model has no processor's files, and not every version has a flag for that."""
    construct = ModelConfig.__init__

    def for_text(config: Any, *given: Any, **named: Any) -> None:
        construct(config, *given, **named | {"enable_multimodal": False})

    ModelConfig.__init__ = for_text


def parse(folder: Path, words: list[str]) -> Any:
    """A later flag wins. The scheduler is spawned, so it needs our modules as files."""
    package = folder / "python" / __package__
    package.mkdir(parents=True)
    for name, source in sys.modules["__main__"].SOURCES.items():
        (package / f"{name}.py").write_text(source)
    sys.path.append(str(package.parent))
    leave_out_images()
    defaults = ["--max-total-tokens", str(POOL_TOKENS)]
    ours = f"""--skip-tokenizer-init --tp-size 1 --pp-size 1 --dp-size 1 --load-format auto
        --max-running-requests {MOST_SEQUENCES} --speculative-draft-load-format dummy
        --log-level error"""
    paths = ["--model-path", str(folder), "--tokenizer-path", str(folder)]
    return prepare_server_args([*defaults, *words, *ours.split(), *paths])


def describe(runner: Any) -> Json:
    flags, on_gpu = resolved_view(runner.server_args), BOARD.ids.is_cuda
    drafts = flags.speculative_num_draft_tokens if flags.speculative_algorithm else 1
    has_graphs = runner.decode_cuda_graph_runner not in (None, runner.eager_runner)
    kv_dtype = runner.kv_cache_dtype if flags.kv_cache_dtype == "auto" else flags.kv_cache_dtype
    is_stored_so = getattr(runner.model_config.hf_config, "quantization_config", None) is not None
    step_tokens = flags.chunked_prefill_size or 0
    taps = describe_taps()
    for tap in taps:
        if tap["kind"] in ("attention", "mla", "recurrent"):
            tap["kernel"] = type(runner.attn_backend).__name__
    return {
        "limits": {
            "context": min(runner.model_config.context_len, runner.max_total_num_tokens) - 8,
            "step_tokens": max(step_tokens, 0),
            "page_size": runner.page_size,
            "drafts": drafts - 1,
            "has_graphs": on_gpu and has_graphs,
            "quantizes_at_load": bool(runner.model_config.quantization) and not is_stored_so,
            "kv_dtype": str(kv_dtype).removeprefix("torch."),
        },
        "settings": {
            "engine_version": sglang.__version__,
            "torch": torch.__version__,
            "gpu": torch.cuda.get_device_name() if on_gpu else "none, so no GPU code runs",
            "page_size": runner.page_size,
            "speculation": flags.speculative_algorithm or "off",
        },
        "taps": taps,
    }


def answer_calls(connection: Any, runners: list[Any]) -> None:
    """They come only while the scheduler is idle."""
    while True:
        name, given = connection.recv()
        try:
            call = partial(describe, runners[0]) if name == "describe" else getattr(BOARD, name)
            connection.send(call(*given))
        except Exception as error:
            connection.send(RuntimeError(f"{type(error).__name__}: {error}"))


def run_scheduler(connection: Any, *given: Any, **named: Any) -> Any:
    from sglang.srt.managers.scheduler import run_scheduler_process
    from sglang.srt.model_executor.model_runner import ModelRunner

    leave_out_images()
    load_model, forward = ModelRunner.load_model, ModelRunner.forward
    runners: list[Any] = []  # the target's; a drafter's is loaded later

    def load(runner: Any) -> None:
        load_model(runner)
        if not runners:
            runners.append(runner)
            tap_model(runner.model)

    def step(runner: Any, batch: Any, *rest: Any, **options: Any) -> Any:
        if runner is not runners[0]:
            return forward(runner, batch, *rest, **options)
        tokens = len(batch.input_ids)
        BOARD.before_step()
        result = forward(runner, batch, *rest, **options)
        BOARD.positions[:tokens].copy_(batch.positions[:tokens])
        BOARD.after_step(tokens)
        return result

    ModelRunner.load_model, ModelRunner.forward = load, step
    threading.Thread(target=answer_calls, args=(connection, runners), daemon=True).start()
    return run_scheduler_process(*given, **named)


class Engine:
    def __init__(self, flags: Any, _cache_bytes_per_token: int) -> None:
        from sglang.srt.entrypoints.engine import Engine as Untapped

        self.connection, theirs = multiprocessing.get_context("spawn").Pipe()
        Untapped.run_scheduler_process_func = staticmethod(partial(run_scheduler, theirs))
        self.engine = Untapped(server_args=flags)

    def call(self, name: str, *given: Any) -> Any:
        self.connection.send((name, given))
        if isinstance(result := self.connection.recv(), Exception):
            raise CannotProbe(
                f"the taps do not fit this SGLang: {result}; docs/limits.md names the "
                "versions that they have met"
            )
        return result

    def describe(self) -> Any:
        return self.call("describe")

    def design(self, tap: str, payload: bytes) -> None:
        self.call("design", tap, payload)

    def run(self, requests: list[Json]) -> Any:
        self.call("begin")
        outputs = self.engine.generate(
            input_ids=[request["prompt"] for request in requests],
            sampling_params=[
                {"temperature": 0, "max_new_tokens": request["new_tokens"], "ignore_eos": True}
                for request in requests
            ],
        )
        return self.call("end", [list(output["output_ids"]) for output in outputs])
