#include <fmt/core.h>

#include "probes/common/inputs.hpp"
#include "probes/common/scale_route.hpp"
#include "probes/probe_list.hpp"
#include "probes/quantize/quantization.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  const WeightFormat format = trials.backend.quantizer(trials.format).weights;
  const BlockFormat& block = format.encoding.block;
  RouteTracer tracer(trials);
  for (const auto& [rows, columns] : {std::pair<size_t, size_t>{256, 384}, {200, 320}}) {
    const auto run = [&, width = columns](std::vector<float> x) {
      return trials.backend.quantize_matrix(quantization_of(format, std::move(x), width));
    };
    const auto read = [&](const std::vector<float>& scales) {
      return scales_of(block, run(values_with(block, scales)).read());
    };
    const auto try_gaussian = [&, size = rows * columns](Random& random,
                                                         const ScaleRoute::Undo& undo) {
      const std::vector<float> x = draw(random, size);
      const Weights result = run(x);
      Weights reference = result;
      reference.write(x);
      return RouteResults{x, reference.read(), result.read(),
                          dequantize(undo(result.load()), result.columns, result.global)};
    };
    tracer.trace(
        fmt::format("{} x {}", rows, columns),
        {"weight", {rows, 1, columns / block.group_size}, block.group_size, 0, read, try_gaussian});
  }
}

}  // namespace

ProbeKind quantize_scale_map() {
  return {"quantize/scale-map",
          "Every scale is stored where the quantizer declares",
          "Quantizer scale maps: whole tiles, and padded ones.",
          observe,
          judge_scale_maps,
          Needs::group_scales};
}

}  // namespace quantgate
