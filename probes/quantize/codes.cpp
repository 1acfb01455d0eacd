#include <algorithm>

#include "probes/common/inputs.hpp"
#include "probes/probe_list.hpp"
#include "probes/quantize/quantization.hpp"

namespace quantgate {
namespace {

constexpr size_t tile = 128;

void observe(Trials& trials) {
  const WeightFormat format = trials.backend.quantizer(trials.format).weights;
  const BlockFormat& block = format.encoding.block;
  trials.run("on and between all codes", [&](Random& random) {
    const std::vector<float> points = points_between(block, {0, 0.25, 0.5, 0.75});
    const std::vector<size_t> order = random.permutation(points.size());
    // Each group starts with the peak, which gives all the same scale however they are chosen.
    std::vector<float> row;
    for (size_t used = 0; used < points.size() || row.size() % tile != 0;) {
      row.push_back(row.size() % block.group_size == 0 ? block.peak()
                                                       : points[order[used++ % order.size()]]);
    }
    Quantization call = quantization_of(format, tiled(row, tile), row.size());
    std::ranges::fill(call.weights.global.values, 1);
    return measure_quantization(trials.backend, call);
  });
}

}  // namespace

ProbeKind quantize_codes() {
  return {"quantize/codes", "The quantizer rounds elements to nearest, in order",
          "Quantizer elements: on and between all codes.", observe, judge_quantizations};
}

}  // namespace quantgate
