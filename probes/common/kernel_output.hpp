#pragma once

#include <algorithm>
#include <vector>

#include "runners/kernels/backend.hpp"

namespace quantgate {

// A result is rows (tokens) of heads. For a GEMM, a head is a band of output columns.
struct OutputShape {
  size_t rows;
  size_t columns;
  size_t head_size;
  const char* head_noun;

  size_t heads() const { return std::max<size_t>(columns / head_size, 1); }
};

OutputShape output_shape(const PagedAttention& call);
OutputShape output_shape(const Gemm& call);
OutputShape output_shape(const Moe& call);
OutputShape output_shape(const GroupedGemm& call);
OutputShape output_shape(const LatentAttention& call);
OutputShape output_shape(const DeltaRule& call);

inline void call_kernel(KernelBackend& backend, const PagedAttention& call,
                        std::span<float> output) {
  backend.attend(call, output);
}
inline void call_kernel(KernelBackend& backend, const Gemm& call, std::span<float> output) {
  backend.multiply(call, output);
}
inline void call_kernel(KernelBackend& backend, const Moe& call, std::span<float> output) {
  backend.mix(call, output);
}
inline void call_kernel(KernelBackend& backend, const GroupedGemm& call, std::span<float> output) {
  backend.multiply_groups(call, output);
}
inline void call_kernel(KernelBackend& backend, const LatentAttention& call,
                        std::span<float> output) {
  backend.attend_latent(call, output);
}
inline void call_kernel(KernelBackend& backend, const DeltaRule& call, std::span<float> output) {
  backend.recur(call, output);
}

// The buffer that a kernel is handed: longer than the result, and filled with no likely value.
std::vector<float> untouched_output(const OutputShape& shape);

struct KernelOutput {
  std::vector<float> values;
  size_t unwritten = 0;  // values that are as they were before the call
  size_t first_unwritten = 0;
  size_t overrun = 0;  // values changed after the result's end
};

KernelOutput run_kernel(KernelBackend& backend, const PagedAttention& call);
KernelOutput run_kernel(KernelBackend& backend, const GraphReplay& call);
KernelOutput run_kernel(KernelBackend& backend, const Gemm& call);
KernelOutput run_kernel(KernelBackend& backend, const Moe& call);
KernelOutput run_kernel(KernelBackend& backend, const GroupedGemm& call);
KernelOutput run_kernel(KernelBackend& backend, const LatentAttention& call);
KernelOutput run_kernel(KernelBackend& backend, const DeltaRule& call);

size_t count_not_finite(std::span<const float> values);

// Bit for bit.
size_t differing_values(std::span<const float> a, std::span<const float> b);

}  // namespace quantgate
