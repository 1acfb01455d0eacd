"""A --python for vLLM's CPU build, with faults planted: vllm_python.py [FAULT...] -c CODE"""

import gc
import os
import sys

from cpu_vllm import launch


def scaled_logits():
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackendImpl as Impl

    forward = Impl.forward

    def faulty(self, *given, **named):
        right, self.scale = self.scale, self.scale * 0.5**0.5
        result = forward(self, *given, **named)
        self.scale = right
        return result

    Impl.forward = faulty


def no_draft_mask():
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionMetadataBuilder as Builder

    build = Builder.build

    def faulty(self, common_prefix_len, common_attn_metadata, **named):
        batch = common_attn_metadata
        queries = batch.query_start_loc.diff()
        if (queries == 4).all() and (batch.seq_lens > queries).all():
            batch.causal = False
        return build(self, common_prefix_len, batch, **named)

    Builder.build = faulty


def routed_factor_not_forwarded():
    from vllm.model_executor.models import glm4_moe

    factory = glm4_moe.FusedMoEFactory
    glm4_moe.FusedMoEFactory = lambda **named: factory(**named | {"routed_scaling_factor": 1.0})


def not_renormalized():
    from vllm.model_executor.models import qwen3_next

    factory = qwen3_next.FusedMoEFactory
    qwen3_next.FusedMoEFactory = lambda **named: factory(**named | {"renormalize": False})


def chunk_starts_afresh():
    from vllm.v1.attention.backends.gdn_attn import GDNAttentionMetadataBuilder as Builder

    build = Builder.build

    def faulty(self, *given, **named):
        metadata = build(self, *given, **named)
        for flags in (metadata.has_initial_state, metadata.prefill_has_initial_state):
            if flags is not None:
                flags[metadata.num_decodes if flags is metadata.has_initial_state else 0 :] = False
        return metadata

    Builder.build = faulty


def k_loaded_too_large():
    from vllm.model_executor.model_loader.default_loader import DefaultModelLoader as Loader

    weights = Loader.get_all_weights
    Loader.get_all_weights = lambda *given: (
        (name, 1.5 * one if name.endswith("k_proj.weight") else one)
        for name, one in weights(*given)
    )


def emulated_formats():
    """No fault. vLLM's loaders and its emulation kernels, which it offers only on a GPU. Its
    emulated experts need Triton, so a loop over its own rounding stands in for them."""
    import torch
    from vllm.model_executor.kernels import linear
    from vllm.model_executor.layers.quantization import modelopt
    from vllm.model_executor.layers.quantization.utils.nvfp4_emulation_utils import (
        run_nvfp4_emulations,
    )
    from vllm.platforms import PlatformEnum

    linear._POSSIBLE_NVFP4_KERNELS[PlatformEnum.CPU] = [linear.EmulationNvFp4LinearKernel]
    linear._POSSIBLE_MXFP8_KERNELS[PlatformEnum.CPU] = [linear.EmulationMxfp8LinearKernel]

    def project(x, layer, name, expert):
        input_scale, weights, scales, factor = (
            getattr(layer, f"{name}_{part}")[expert]
            for part in ("input_scale", "weight", "weight_scale", "weight_scale_2")
        )
        return run_nvfp4_emulations(x, 1 / input_scale.max(), weights, scales, factor.max(), False)

    def apply(self, layer, x, topk_weights, topk_ids, **_):
        y = torch.zeros_like(x, dtype=torch.float32)
        for expert in topk_ids.unique().tolist():
            rows, places = (topk_ids == expert).nonzero().T
            gate, up = project(x[rows], layer, "w13", expert).chunk(2, -1)
            down = project(torch.nn.functional.silu(gate) * up, layer, "w2", expert)
            y.index_add_(0, rows, down * topk_weights[rows, places, None])
        return (y * float(os.environ.get("ROUTED_GAIN", "1"))).to(x.dtype)

    modelopt.select_nvfp4_moe_backend = lambda **_: (None, None)
    method = modelopt.ModelOptNvFp4FusedMoE
    method.apply, method.is_monolithic = apply, False
    method.process_weights_after_loading = method.get_fused_moe_quant_config = lambda *_: None


def changed_signature():
    from vllm.v1.engine.llm_engine import LLMEngine

    LLMEngine.add_request = lambda self: None


os.environ.setdefault("CPU_VLLM_MATMUL", "stock")
gc.disable()
launch.prepare()
launch.adapt_platform()
at = sys.argv.index("-c")
for fault in sys.argv[1:at]:
    globals()[fault.replace("-", "_")]()
code, sys.argv = sys.argv[at + 1], ["-c", *sys.argv[at + 2 :]]
exec(code)
