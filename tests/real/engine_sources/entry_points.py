"""Holds the adapters to each version's source: entry_points.py ENGINE [--all]

Every name that they import must be there, and every call of one must fit its signature. So must the
attributes that the taps read, which no import shows.
"""

import ast
import sys
from pathlib import Path

from lazy_source import FUNCTIONS
from release import Release, listed_versions, parsed

ADAPTERS = Path(__file__).resolve().parents[3] / "adapters/quantgate_adapters"

# By class: what is read from it, set on it or called on it.
MEMBERS = {
    "vllm": {
        ("Attention", "model_executor/layers/attention/"): "impl num_heads num_kv_heads head_size "
        "head_size_v sliding_window attn_type kv_sharing_target_layer_name",
        ("MLAAttention", "model_executor/layers/attention/"): "use_sparse num_heads kv_lora_rank "
        "qk_nope_head_dim qk_rope_head_dim v_head_dim scale",
        ("LinearBase", "model_executor/layers/"): "input_size output_size",
        ("QwenGatedDeltaNetAttention", "model_executor/"): "in_proj_qkvz in_proj_ba out_proj",
        ("BaseModelLoader", "model_executor/"): "load_model load_weights",
        ("WorkerWrapperBase", "v1/"): "execute_model",
        ("SchedulerOutput", "v1/"): "total_num_scheduled_tokens",
        ("LLMEngine", "v1/"): "add_request step has_unfinished_requests vllm_config",
        ("ServeSubcommand", "entrypoints/"): "subparser_init",
        ("EngineArgs", "engine/"): "tensor_parallel_size pipeline_parallel_size data_parallel_size "
        "decode_context_parallel_size distributed_executor_backend skip_tokenizer_init "
        "language_model_only reasoning_parser tokenizer_mode hf_config_path load_format "
        "kv_transfer_config max_num_seqs speculative_config kv_cache_dtype kv_cache_memory_bytes "
        "num_gpu_blocks_override gpu_memory_utilization create_model_config",
    },
    "sglang": {
        ("RadixAttention", "layers/"): "tp_q_head_num tp_k_head_num qk_head_dim v_head_dim scaling "
        "sliding_window_size logit_cap",
        ("LinearBase", "layers/"): "input_size output_size",
        ("ModelRunner", "model_executor/"): "load_model forward model server_args page_size "
        "max_total_num_tokens kv_cache_dtype attn_backend eager_runner decode_cuda_graph_runner",
        ("Engine", "entrypoints/"): "run_scheduler_process_func generate",
    },
}


def source_of(release, module):
    path = release.folder / module.replace(".", "/")
    return next(
        (one for one in (path.with_suffix(".py"), path / "__init__.py") if one.exists()), None
    )


def member_of(release, owner, name):
    """A definition, a module's name, True for what has no signature, or None if it is missing."""
    if isinstance(owner, ast.ClassDef):
        return next((n for n in owner.body if getattr(n, "name", None) == name), True)
    if not isinstance(owner, str):
        return True
    if source_of(release, f"{owner}.{name}"):
        return f"{owner}.{name}"
    if not (path := source_of(release, owner)):
        return None
    for node in ast.walk(parsed(path)):
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)) and node.name == name:
            return node
    return True if name.encode() in path.read_bytes() else None


def misfit(call, function, is_method):
    """Why the call would raise a TypeError, if it would."""
    takes = function.args
    ordered = [one.arg for one in takes.posonlyargs + takes.args]
    required = ordered[: len(ordered) - len(takes.defaults)]
    is_bound = is_method and any(
        getattr(d, "id", "") == "classmethod" for d in function.decorator_list
    )
    named = {one.arg for one in call.keywords}
    is_open = None in named or any(isinstance(one, ast.Starred) for one in call.args)
    given = len(call.args) + is_bound
    unknown = named - {None, *ordered, *(one.arg for one in takes.kwonlyargs)}
    if unknown and not takes.kwarg:
        return f"takes no {sorted(unknown)}"
    if not is_open and given > len(ordered) and not takes.vararg:
        return f"takes {len(ordered)} arguments, not {given}"
    missing = [] if is_open else [one for one in required[given:] if one not in named]
    return f"needs {missing}" if missing else None


def complaints_about(release, tree):
    known = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(release.engine):
            for alias in node.names:
                found = known[alias.asname or alias.name] = member_of(
                    release, node.module, alias.name
                )
                if found is None:
                    yield f"{node.module} has no {alias.name}"
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        callee, owner = call.func, None
        if isinstance(callee, ast.Attribute) and getattr(callee.value, "id", None) in known:
            owner = known[callee.value.id]
            found = member_of(release, owner, callee.attr)
        else:
            found = known.get(getattr(callee, "id", None), True)
        if found is None:
            yield f"there is no {ast.unparse(callee)}"
        elif isinstance(found, FUNCTIONS) and (
            why := misfit(call, found, isinstance(owner, ast.ClassDef))
        ):
            yield f"{ast.unparse(callee)} {why}"


def missing_members(release):
    for (name, under), members in MEMBERS[release.engine].items():
        words = set()
        for node in ast.walk(release.definition(name, under)[1]):
            words |= {getattr(node, key, None) for key in ("attr", "id", "name")}
        yield from (f"{name} has no {one}" for one in members.split() if one not in words)


def main(engine, *flags):
    complaints = []
    for version in listed_versions(engine, "--all" in flags):
        release = Release(engine, version)
        wrong = ast.parse(f"from {engine}.version import no_such_name")
        assert list(complaints_about(release, wrong)), "it cannot fail"
        complaints += [f"{engine} {version}: {one}" for one in missing_members(release)]
        for path in sorted(ADAPTERS.glob("*.py")):
            found = complaints_about(release, parsed(path))
            complaints += [f"{engine} {version}, {path.name}: {one}" for one in found]
    sys.exit("\n".join(dict.fromkeys(complaints)) or None)


main(*sys.argv[1:])
