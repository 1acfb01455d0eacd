#include <fmt/core.h>

#include "probes/common/inputs.hpp"
#include "probes/common/readings.hpp"
#include "probes/probe_list.hpp"
#include "probes/quantize/quantization.hpp"

namespace quantgate {
namespace {

constexpr size_t tile = 128;

// With all rows alike and no padding, the scales' layout matters as little as it can.
Json::Object measure_row(Trials& trials, const WeightFormat& format, std::span<const float> row) {
  return measure_quantization(trials.backend,
                              quantization_of(format, tiled(row, tile), row.size()));
}

void observe(Trials& trials) {
  const WeightFormat format = trials.backend.quantizer(trials.format).weights;
  require_global_scales(format.encoding);
  for (const float size : {0.02F, 7.0F, 3000.0F}) {
    trials.run(fmt::format("values of about {}", size), [&](Random& random) {
      const size_t group_size = format.encoding.block.group_size;
      return measure_row(trials, format, tiled(draw(random, group_size, size), tile / group_size));
    });
  }
}

}  // namespace

ProbeKind quantize_global_scale() {
  return {"quantize/global-scale",
          "The quantizer applies the global scale that it is given, or returns",
          "Quantizer global scales: for values of 0.02 to 3,000.",
          observe,
          judge_quantizations,
          Needs::global_scales};
}

}  // namespace quantgate
