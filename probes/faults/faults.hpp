#pragma once

#include <algorithm>
#include <vector>

#include "probes/common/kernel_output.hpp"
#include "probes/faults/planted_faults.hpp"

// The planted faults, a file for each family, and what they are made with. Most follow a public
// report; contributing/methods/self-test.md says which.
namespace quantgate {

std::vector<PlantedFault> writer_faults();
std::vector<PlantedFault> reader_faults();
std::vector<PlantedFault> mask_faults();
std::vector<PlantedFault> quantizer_faults();
std::vector<PlantedFault> gemm_faults();
std::vector<PlantedFault> moe_faults();
std::vector<PlantedFault> layer_faults();

// The same values in another format's bytes.
PagedCache converted(const PagedCache& cache, const CacheFormat& format);

// A kernel that does the right thing with the wrong call. `change` takes a Call&.
template <class Call, class Change>
FaultyKernel<Call> misreads(Change change) {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): `change` alters the copy
  return [change](KernelBackend& real, Call call, std::span<float> output) mutable {
    change(call);
    call_kernel(real, call, output);
  };
}

// A kernel whose output buffer `spoil(shape, buffer)` then changes. The buffer's guard is at its
// end.
template <class Call, class Spoil>
FaultyKernel<Call> spoils(Spoil spoil) {
  return [spoil](KernelBackend& real, const Call& call, std::span<float> output) mutable {
    call_kernel(real, call, output);
    spoil(output_shape(call), output);
  };
}

// 2^-7 (1 + m / 8) in place of E4M3's 2^-6 (m / 8).
inline float subnormal_as_normal(float scale) {
  return scale > 0 && scale < 0x1p-6F ? 0x1p-7F + scale / 2 : scale;
}

inline void drop(GlobalScales& global) {
  std::ranges::fill(global.values, 1);
}

inline void invert(GlobalScales& global) {
  std::ranges::for_each(global.values, [](float& scale) { scale = 1 / scale; });
}

inline void take_the_largest(GlobalScales& global) {
  if (!global.values.empty()) {
    std::ranges::fill(global.values, std::ranges::max(global.values));
  }
}

// `scale_at(row, column)` gives the scales that the kernel uses.
template <class ScaleAt>
void replace_scales(Weights& weights, ScaleAt scale_at) {
  const size_t columns = weights.scales().columns;
  Quantized stored = weights.load();
  for (size_t group = 0; group < stored.scales.size(); ++group) {
    stored.scales[group] = scale_at(group / columns, group % columns);
  }
  weights.store(stored);
}

// The scale at an index of a scale buffer; past its end, zero.
inline float scale_in(const Encoding& encoding, std::span<const uint8_t> buffer, size_t index) {
  const size_t at = index * encoding.scale_bytes();
  return at < buffer.size() ? encoding.load_scale(&buffer[at]) : 0;
}

inline bool has_scale_plane(const Weights& weights) {
  return weights.format.encoding.packing == Packing::planes &&
         weights.format.encoding.block.has_scales();
}

}  // namespace quantgate
