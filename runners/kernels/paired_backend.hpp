#pragma once

#include <memory>

#include "runners/kernels/backend.hpp"

namespace quantgate {

// The KV-cache writer of one backend, and all the other kernels of another.
std::unique_ptr<KernelBackend> paired(std::unique_ptr<KernelBackend> writer,
                                      std::unique_ptr<KernelBackend> rest);

}  // namespace quantgate
