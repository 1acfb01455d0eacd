// A quantizer of matrices: a checkpoint's weights, or the activations before a GEMM.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/common/inputs.hpp"
#include "probes/probe_list.hpp"
#include "probes/quantize/quantization.hpp"
#include "probes/common/readings.hpp"
#include "probes/common/scale_route.hpp"
#include "probes/common/rounding.hpp"

namespace quantgate {
namespace {

constexpr size_t tile = 128;

// With all rows alike and no padding, the scales' layout matters as little as it can.
Json::Object measure_row(Trials& trials, const WeightFormat& format, std::span<const float> row) {
  return measure_quantization(trials.backend,
                              quantization_of(format, tiled(row, tile), row.size()));
}

void observe_codes(Trials& trials) {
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

void observe_global_scales(Trials& trials) {
  const WeightFormat format = trials.backend.quantizer(trials.format).weights;
  require_global_scales(format.encoding);
  for (const float size : {0.02F, 7.0F, 3000.0F}) {
    trials.run(fmt::format("values of about {}", size), [&](Random& random) {
      const size_t group_size = format.encoding.block.group_size;
      return measure_row(trials, format, tiled(draw(random, group_size, size), tile / group_size));
    });
  }
}

void observe_scale_map(Trials& trials) {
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

void observe_accuracy(Trials& trials) {
  const WeightFormat format = trials.backend.quantizer(trials.format).weights;
  const auto add = [&](const std::string& name, size_t rows, size_t columns, Input input,
                       const std::function<float(size_t row)>& factor) {
    trials.run(fmt::format("{} x {}, {}", rows, columns, name), [&](Random& random) {
      std::vector<float> x = draw(random, rows * columns, 0.05F, input, columns);
      for (size_t i = 0; i < x.size(); ++i) {
        x[i] *= factor(i / columns);
      }
      return measure_quantization(trials.backend, quantization_of(format, x, columns));
    });
  };
  const auto one = [](size_t) { return 1.0F; };
  for (const Input input : {Input::gaussian, Input::outlier_channels, Input::mixed_magnitudes}) {
    add(std::string(name_of(input)), 128, 256, input, one);
  }
  add("one row", 1, 384, Input::gaussian, one);
  add("no whole tile", 131, 96, Input::gaussian, one);
  add("rows of zeros", 16, 128, Input::gaussian,
      [](size_t row) { return row % 2 == 0 ? 1.F : 0.F; });
  add("each row half the last", 24, 256, Input::gaussian,
      [](size_t row) { return std::ldexp(64.0F, -static_cast<int>(row)); });
  if (trials.full) {
    add("gaussian", 1600, 2880, Input::gaussian, one);
  }
}

// The report's table of losses shows the first case's.
Judgement judge_accuracy(const Cases& cases) {
  Judgement judgement = judge_quantizations(cases);
  judgement.metrics["rel_l2_to_unquantized"] = cases.front().at("rel_l2").number();
  judgement.metrics["format_floor"] = cases.front().at("format_floor").number();
  return judgement;
}

}  // namespace

ProbeKind quantizer_codes() {
  return {"codes", "The quantizer rounds elements to nearest, in order",
          "Quantizer elements: on and between all codes.", observe_codes, judge_quantizations};
}

ProbeKind quantizer_global_scale() {
  return {"global-scale", "The quantizer applies the global scale that it is given, or returns",
          "Quantizer global scales: for values of 0.02 to 3,000.", observe_global_scales,
          judge_quantizations};
}

ProbeKind quantizer_scale_map() {
  return {"scale-map", "Every scale is stored where the quantizer declares",
          "Quantizer scale maps: whole tiles, and padded ones.", observe_scale_map,
          judge_scale_maps};
}

ProbeKind quantizer_accuracy() {
  return {"accuracy", "The quantizer loses no more than the format must",
          "Quantizer error: 1 to 131 rows, with outliers, zeros and sizes over 24 octaves.",
          observe_accuracy, judge_accuracy};
}

}  // namespace quantgate
