// Does every scale land where the writer says that it does? If not, where does it go?

#include "probes/common/cache_write.hpp"
#include "probes/common/scale_route.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

ScaleRoute route_through_bytes(KernelBackend& backend, const PagedCache& blank, Side side) {
  const BlockFormat& format = blank.format.encoding.block;
  const auto write = [&backend, &blank, side](const std::vector<float>& values) {
    const std::vector<float> other(values.size(), blank.format.encoding.block.peak());
    // Every pass gets the same slots, or a fault that depends on them would garble the digits.
    const Random order(0, "slots");
    return (side == Side::k ? fill_cache(backend, blank, values, other, order)
                            : fill_cache(backend, blank, other, values, order))
        .load(side);
  };
  return {std::string(name_of(side)),
          blank.grid(),
          format.group_size,
          blank.shape.page_size,
          [&format, write](const std::vector<float>& scales) {
            return scales_of(format, dequantize(write(values_with(format, scales))));
          },
          [&format, &blank, write](Random& random, const ScaleRoute::Undo& undo) {
            const std::vector<float> values = draw(random, blank.shape.values());
            const Quantized stored = write(values);
            return RouteResults{values, dequantize(quantize(format, values)), dequantize(stored),
                                dequantize(undo(stored))};
          }};
}

void observe(Trials& trials) {
  const CacheFormat format = trials.backend.writer(trials.format);
  RouteTracer tracer(trials);
  for (const PagedShape& shape : scale_map_shapes(trials.full)) {
    const PagedCache blank(format, shape, poison);
    for (const Side side : {Side::v, Side::k}) {
      tracer.trace(describe(side, shape), route_through_bytes(trials.backend, blank, side));
    }
  }
}

}  // namespace

ProbeKind kv_write_scale_map() {
  return {.name = "kv-write/scale-map",
          .description = "Every scale is stored where the writer declares",
          .reach = scale_map_reach("the writer"),
          .observe = observe,
          .judge = judge_scale_maps,
          .needs = Needs::group_scales,
          .revision = 2};
}

}  // namespace quantgate
