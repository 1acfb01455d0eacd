#pragma once

#include <memory>

#include "core/options.hpp"
#include "runners/kernels/adapter/adapter_process.hpp"

// Kernels in another process. These read the options "kernel" and "timeout", and throw RunError
// or UsageError.
namespace quantgate {

std::unique_ptr<KernelBackend> open_adapter(AdapterLaunch launch, const Options& options);

// Each reads its name, or its command, from the option "backend".
std::unique_ptr<KernelBackend> open_exec_backend(const Options& options);
std::unique_ptr<KernelBackend> open_python_backend(const Options& options);
std::unique_ptr<KernelBackend> open_cuda_backend(const Options& options);

inline constexpr std::string_view exec_prefix = "exec:";

}  // namespace quantgate
