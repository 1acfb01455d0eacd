#include <algorithm>

#include "probes/common/readings.hpp"
#include "probes/gemm/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  constexpr size_t size = 128;  // whole tiles, so that no layout has padding
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  const BlockFormat& format = conventions.weights.encoding.block;
  Weights weights(conventions.weights, size, size);
  const size_t groups = size * size / format.group_size;
  trials.run("elements", [&](Random& random) {
    const std::vector<float> wanted = elements_to_read(format.element, size, random);
    std::vector<float> read;
    for (size_t start = 0; start < wanted.size(); start += size) {
      weights.store(
          {std::vector<float>(groups, 1), tiled(std::span(wanted).subspan(start, size), size)});
      std::copy_n(read_weights(trials.backend, conventions, weights, 1).begin(), size,
                  std::back_inserter(read));
    }
    return element_readings(format, wanted, read);
  });
  if (const std::vector<float> scales = scales_to_read(format); !scales.empty()) {
    trials.run("scales", [&](Random&) {
      weights.store(uniform(format, groups, 1));
      std::vector<float> read;
      for (const float scale : scales) {
        for (size_t group = 0; group < groups; ++group) {
          weights.format.encoding.store_scale(scale, &weights.bytes[weights.place(group).scale]);
        }
        read.push_back(read_weights(trials.backend, conventions, weights, size)[0]);
      }
      return scale_readings(format, scales, read, Through::values);
    });
  }
}

}  // namespace

ProbeKind gemm_codes() {
  return {"gemm/codes", "The GEMM decodes every element and scale code",
          "GEMM codes: all elements and scales (a sample, for 16 bits; 2^-40 to 2^40, for E8M0).",
          observe, judge_codes};
}

}  // namespace quantgate
