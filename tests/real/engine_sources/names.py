"""The names that an engine's source defines: metrics, labels, status fields and cache types."""

import ast
import re
import typing

from lazy_source import SourceError
from release import fields_of, functions_in, parsed, strings_in

# What prometheus_client adds to a declared name.
SUFFIXES = {
    "counter": ["_total"],
    "gauge": [""],
    "histogram": ["_sum", "_count", "_bucket"],
    "summary": ["_sum", "_count"],
}
SGLANG_CACHE_FLAGS = ["kv_cache_dtype", "speculative_draft_kv_cache_dtype", "mamba_ssm_dtype"]


def kind_of(call):
    callee = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    return next((kind for kind in SUFFIXES if kind in callee.lower()), None)


def metric_definitions(release, metric):
    """The code that declares a metric which is exposed under exactly this name."""
    stem = re.sub("_(total|sum|count|bucket)$", "", metric)
    found = []
    for path in release.files_with(f'"{stem}'):
        for function in functions_in(parsed(path)):
            declared = strings_in(function) & {stem, metric}
            if not declared:
                continue
            calls = [n for n in ast.walk(function) if isinstance(n, ast.Call) and kind_of(n)]
            for name in declared:
                direct = [call for call in calls if name in strings_in(call)]
                # Else the name reaches the call through a variable, so the function must tell.
                if not direct and len({kind_of(call) for call in calls}) != 1:
                    continue
                call = (direct or calls)[0]
                base = name.removesuffix("_total") if kind_of(call) == "counter" else name
                if metric in [base + suffix for suffix in SUFFIXES[kind_of(call)]]:
                    found.append(call if direct else function)
    return found


def labels_of(release, metric):
    definitions = metric_definitions(release, metric)
    if definitions and metric == "vllm:cache_config_info":  # it shows the object's attributes
        return set(fields_of(release.definition("CacheConfig", "config/")[1]))
    lists = (n for code in definitions for n in ast.walk(code) if isinstance(n, ast.List))
    return {label for node in lists for label in strings_in(node)}


def launch_arguments(release):
    """Each of the engine's flags, as name: (path, declaration)."""
    if release.engine == "vllm":
        owners = [release.definition("EngineArgs", "engine/")]
        owners += release.classes("FrontendArgs") + release.classes("BaseFrontendArgs")
    else:
        owners = [release.definition("ServerArgs", "server_args")]
        for path in release.files_with("\nclass ", "arg_groups/fields/"):
            owners += [(path, n) for n in parsed(path).body if isinstance(n, ast.ClassDef)]
    return {name: (path, n) for path, owner in owners for name, n in fields_of(owner).items()}


def keys_set_in(function):
    for node in ast.walk(function):
        if isinstance(node, ast.Dict):
            yield from (key.value for key in node.keys if isinstance(key, ast.Constant))
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield from strings_in(node.slice)


def status_fields(release):
    """Every key of /server_info, at whatever depth: the nesting is not checked."""
    found = set()
    if release.engine == "vllm":
        found.add("vllm_config")
        configs = release.files_with("\nclass ", "config/")
    else:
        found |= launch_arguments(release).keys()
        for name in ("server_info", "build_server_info", "get_init_info", "get_internal_state"):
            found |= {key for code in release.functions(name) for key in keys_set_in(code)}
        for path in release.files_with("", "managers/scheduler_components/internal_state.py"):
            found |= set(keys_set_in(parsed(path)))
        configs = [path for path, _ in release.classes("CudaGraphConfig")]
    classes = (n for path in configs for n in parsed(path).body if isinstance(n, ast.ClassDef))
    return found | {name for owner in classes for name in fields_of(owner)}


def vllm_cache_types(release):
    path, config = release.definition("CacheConfig", "config/")
    module = release.module(path)
    found = set(getattr(module, "KV_CACHE_DTYPE_RECIPES", ()))
    for name, field in fields_of(config).items():
        for node in ast.walk(field.annotation) if name.endswith("dtype") else ():
            if isinstance(node, ast.Name) and node.id.endswith("DType"):
                found |= set(typing.get_args(getattr(module, node.id)))
    return found


def sglang_cache_types(release):
    found, flags = set(), launch_arguments(release)
    for path, field in (flags[name] for name in SGLANG_CACHE_FLAGS if name in flags):
        choices = [n.value for n in ast.walk(field) if getattr(n, "arg", None) == "choices"]
        if not choices:
            raise SourceError(f"{field.target.id} lists no choices")
        found |= set(eval(ast.unparse(choices[0]), vars(release.module(path))))
    # The pool's type, which the log gives. With `auto` it is the model's.
    choosers = "\n".join(map(ast.unparse, release.functions("configure_kv_cache_dtype")))
    pool = set(re.findall(r"torch\.((?:b?float|u?int)\d\w*)", choosers))
    if not pool:
        raise SourceError("configure_kv_cache_dtype() names no torch type")
    on_rocm = {"float8_e4m3fnuz"} if "fp8_dtype" in choosers else set()
    return found | pool | on_rocm | {"float16", "bfloat16", "float32"}


def cache_types(release):
    found = {"vllm": vllm_cache_types, "sglang": sglang_cache_types}[release.engine](release)
    if "auto" not in found:
        raise SourceError("the choices of --kv-cache-dtype were not found")
    return found - {None}
