#pragma once

#include <functional>

#include "runners/kernels/adapter/message.hpp"
#include "runners/kernels/cuda/matmul.hpp"

namespace quantgate::cuda {

struct Kernel {
  Json::Object declared;
  std::function<Tensors(const Message& request)> run;
};

std::vector<Kernel> cache_kernels(Device& device);
std::vector<Kernel> weight_kernels(Device& device, const Blas& blas);

// The start of a declaration, for a kernel that runs from `least_sm` up to `most_sm`.
Json::Object declare(const Device& device, const char* operation, const char* format,
                     const char* name, int least_sm = 80, int most_sm = INT32_MAX);

}  // namespace quantgate::cuda
