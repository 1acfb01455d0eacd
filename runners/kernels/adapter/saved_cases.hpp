#pragma once

#include <memory>
#include <string>

#include "runners/kernels/adapter/requests.hpp"

// A saved case is one safetensors file: a request's tensors, and its fields as metadata.
namespace quantgate {

enum class Keep { broken_calls, every_call };

// Writes calls to FOLDER/CHECK/CASE-N.safetensors. A broken call is one that gave no result.
std::unique_ptr<KernelBackend> saving_cases(std::unique_ptr<KernelBackend> backend,
                                            const std::string& folder, Keep keep);

// Throws UsageError.
KernelCall load_case(const std::string& path);

}  // namespace quantgate
