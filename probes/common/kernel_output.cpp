#include "probes/common/kernel_output.hpp"

#include <bit>
#include <cmath>

#include "probes/common/watched_backend.hpp"

namespace quantgate {
namespace {

// Exact in FP16 and BF16, far from any right result, and not NaN, which a kernel may well
// produce.
constexpr float untouched = -48896;
constexpr size_t guard_rows = 8;

template <class Call>
KernelOutput run_guarded(KernelBackend& backend,
                         void (KernelBackend::*kernel)(const Call&, std::span<float>),
                         const Call& call, const OutputShape& shape) {
  const size_t size = shape.rows * shape.columns;
  const size_t guard = guard_rows * shape.columns;
  const auto run = [&](float fill) {
    std::vector<float> buffer(size + guard, fill);
    (backend.*kernel)(call, buffer);
    return buffer;
  };
  KernelOutput output{run(untouched)};
  output.overrun = guard - std::ranges::count(std::span(output.values).last(guard), untouched);
  output.values.resize(size);
  // A wrong result may be that very value, but not also the next run's.
  if (std::ranges::count(output.values, untouched) > 0) {
    const std::vector<float> again = run(-untouched);
    for (size_t i = size; i-- > 0;) {
      if (output.values[i] == untouched && again[i] == -untouched) {
        ++output.unwritten;
        output.first_unwritten = i;
      }
    }
  }
  if (auto* watched = dynamic_cast<WatchedBackend*>(&backend)) {
    watched->note(output, shape);
  }
  return output;
}

}  // namespace

std::vector<float> untouched_output(const OutputShape& shape) {
  std::vector<float> buffer((shape.rows + guard_rows) * shape.columns, untouched);
  return buffer;
}

OutputShape output_shape(const PagedAttention& call) {
  return {call.q.size() / call.row_values(), call.row_values(), call.cache.shape.head_size, "head"};
}

OutputShape output_shape(const Gemm& call) {
  return {call.tokens(), call.weights.rows, 64, "64-column band"};
}

OutputShape output_shape(const Moe& call) {
  return {call.tokens(), call.hidden(), 64, "64-column band"};
}

OutputShape output_shape(const GroupedGemm& call) {
  return {call.tokens(), call.weights.at(0).rows, 64, "64-column band"};
}

OutputShape output_shape(const LatentAttention& call) {
  return {output_shape(call.paged).rows, call.paged.q_heads * call.rank, call.rank, "head"};
}

OutputShape output_shape(const DeltaRule& call) {
  const DeltaShape& shape = call.weights.shape;
  return {call.tokens(), shape.output_values(), shape.value_size, "head"};
}

KernelOutput run_kernel(KernelBackend& backend, const PagedAttention& call) {
  return run_guarded(backend, &KernelBackend::attend, call, output_shape(call));
}

KernelOutput run_kernel(KernelBackend& backend, const GraphReplay& call) {
  return run_guarded(backend, &KernelBackend::attend_in_graph, call, output_shape(call.replayed));
}

KernelOutput run_kernel(KernelBackend& backend, const Gemm& call) {
  return run_guarded(backend, &KernelBackend::multiply, call, output_shape(call));
}

KernelOutput run_kernel(KernelBackend& backend, const Moe& call) {
  return run_guarded(backend, &KernelBackend::mix, call, output_shape(call));
}

KernelOutput run_kernel(KernelBackend& backend, const GroupedGemm& call) {
  return run_guarded(backend, &KernelBackend::multiply_groups, call, output_shape(call));
}

KernelOutput run_kernel(KernelBackend& backend, const LatentAttention& call) {
  return run_guarded(backend, &KernelBackend::attend_latent, call, output_shape(call));
}

KernelOutput run_kernel(KernelBackend& backend, const DeltaRule& call) {
  return run_guarded(backend, &KernelBackend::recur, call, output_shape(call));
}

size_t count_not_finite(std::span<const float> values) {
  return std::ranges::count_if(values, [](float x) { return !std::isfinite(x); });
}

size_t differing_values(std::span<const float> a, std::span<const float> b) {
  size_t count = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    count += std::bit_cast<uint32_t>(a[i]) != std::bit_cast<uint32_t>(b[i]) ? 1 : 0;
  }
  return count;
}

}  // namespace quantgate
