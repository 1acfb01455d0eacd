#pragma once

#include <memory>

#include "core/options.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {

// Reads the options "ggml-lib" and "ggml-device". Throws RunError.
std::unique_ptr<KernelBackend> open_ggml_backend(const Options& options);

}  // namespace quantgate
