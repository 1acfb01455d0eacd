#include "runners/kernels/backends.hpp"

#include <fmt/core.h>

#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/adapter_backend.hpp"
#include "runners/kernels/emulated/backend.hpp"
#include "runners/kernels/ggml/backend.hpp"

namespace quantgate {

const std::vector<BackendKind>& backend_kinds() {
  static const std::vector<Flag> adapter = {flag::kernel, flag::adapter_timeout};
  static const std::vector<Flag> python = {flag::kernel, flag::adapter_timeout, flag::python};
  static const std::vector<BackendKind> kinds = {
      {"ggml",
       "The kernels of a llama.cpp build",
       open_ggml_backend,
       {flag::ggml_lib, flag::ggml_device}},
      {"vllm", "With --model, the layers as vLLM serves them; else some of its kernels",
       open_python_backend, python, true},
      {"sglang",
       "With --model, the layers as SGLang serves them",
       nullptr,
       {flag::adapter_timeout, flag::python},
       true},
      {"flashinfer", "FlashInfer's writers, attention, GEMM and MoE", open_python_backend, python},
      {"compressed-tensors", "Its checkpoint quantizers", open_python_backend, python},
      {"modelopt", "NVIDIA Model Optimizer's checkpoint quantizers", open_python_backend, python},
      {"torchao", "Its checkpoint quantizers, with scale tiles", open_python_backend, python},
      {"cuda", "cuBLAS, cuBLASLt and quantgate's own kernels, on a GPU", open_cuda_backend,
       adapter},
      {"cuda-host", "Those own kernels, on the CPU", open_cuda_backend, adapter},
      {"exec:COMMAND", "Any program that speaks the adapter protocol", open_exec_backend, adapter},
      {"emulated",
       "Stand-ins for GPU kernels, to try the probes and --plant on",
       open_emulated_backend,
       {flag::emulation}},
  };
  return kinds;
}

const BackendKind& backend_kind(const std::string& flag, const std::string& name) {
  const bool is_command =
      name.starts_with(exec_prefix) && !trim(name.substr(exec_prefix.size())).empty();
  std::vector<std::string> names;
  for (const BackendKind& kind : backend_kinds()) {
    if (is_command ? kind.name.starts_with(exec_prefix) : kind.name == name) {
      return kind;
    }
    names.push_back(kind.name);
  }
  throw UsageError(
      fmt::format("there is no {} '{}'; give one of: {}", flag, name, join(names, ", ")));
}

}  // namespace quantgate
