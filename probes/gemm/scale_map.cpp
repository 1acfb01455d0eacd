#include <fmt/core.h>

#include "probes/common/scale_route.hpp"
#include "probes/gemm/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

ScaleRoute route_through_gemm(KernelBackend& backend, const GemmConventions& conventions,
                              const Weights& blank) {
  const BlockFormat& format = conventions.weights.encoding.block;
  const auto read = [&backend, &conventions, &blank](const Quantized& stored, size_t stride) {
    Weights weights = blank;
    weights.store(stored);
    return read_weights(backend, conventions, weights, stride);
  };
  return {"weight",
          {blank.rows, 1, blank.scales().columns},
          format.group_size,
          0,
          [&format, read](const std::vector<float>& scales) {
            return read({scales, std::vector<float>(scales.size() * format.group_size, 1)},
                        format.group_size);
          },
          [&format, &blank, read](Random& random, const ScaleRoute::Undo& undo) {
            const std::vector<float> values = draw(random, blank.rows * blank.columns);
            const Quantized stored = quantize(format, values);
            return RouteResults{values, dequantize(stored), read(stored, 1), read(undo(stored), 1)};
          }};
}

void observe(Trials& trials) {
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  RouteTracer tracer(trials);
  // With 16 scales a row, the 128x4 order is its own inverse.
  std::vector<std::pair<size_t, size_t>> sizes = {{256, 384}, {200, 320}};
  if (trials.full) {
    sizes.insert(sizes.end(), {{1600, 192}, {132, 2880}});
  }
  for (const auto& [rows, columns] : sizes) {
    const Weights blank(conventions.weights, round_up(rows, conventions.row_multiple), columns);
    tracer.trace(fmt::format("{} x {}", blank.rows, columns),
                 route_through_gemm(trials.backend, conventions, blank));
  }
}

}  // namespace

ProbeKind gemm_scale_map() {
  return {"gemm/scale-map",
          "Every weight scale is read from where the GEMM declares",
          "Weight scale maps: whole tiles, and padded ones.",
          observe,
          judge_scale_maps,
          Needs::group_scales};
}

}  // namespace quantgate
