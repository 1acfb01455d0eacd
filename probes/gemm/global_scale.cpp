// Does the GEMM decode each element, scale and global scale as it was stored, and from its own
// place? One-hot activations give the weights back, a column at a time.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/common/inputs.hpp"
#include "probes/common/kernel_output.hpp"
#include "probes/probe_list.hpp"
#include "probes/common/readings.hpp"
#include "probes/common/scale_route.hpp"

namespace quantgate {
namespace {

// Every `stride`th column of the weights as the kernel has them, row by row.
std::vector<float> read_weights(KernelBackend& backend, const GemmConventions& conventions,
                                const Weights& weights, size_t stride, float activation_scale = 1) {
  const size_t count = weights.columns / stride;
  const float one = exact_activation(conventions.activations) * activation_scale;
  Gemm call{weights, std::vector<float>(count * weights.columns), conventions.activations,
            activation_scale};
  for (size_t i = 0; i < count; ++i) {
    call.x[i * weights.columns + i * stride] = one;
  }
  const std::vector<float> output = run_kernel(backend, call).values;
  std::vector<float> read(output.size());
  for (size_t column = 0; column < count; ++column) {
    for (size_t row = 0; row < weights.rows; ++row) {
      read[row * count + column] = output[column * weights.rows + row] / one;
    }
  }
  return read;
}

void observe_codes(Trials& trials) {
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

std::string owner_of(const Weights& weights, size_t tile) {
  switch (weights.format.encoding.global_scope) {
    case GlobalScope::projection:
      return fmt::format("fused projection {}", tile);
    case GlobalScope::channel:
      return fmt::format("channel {}", tile);
    case GlobalScope::block_128x128:
      return fmt::format("block ({}, {})", tile / (weights.columns / 128),
                         tile % (weights.columns / 128));
    default:
      return "the weights";
  }
}

void observe_global_scales(Trials& trials) {
  constexpr size_t rows = 384;
  constexpr size_t columns = 256;
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  require_global_scales(conventions.weights.encoding);
  Weights ones(conventions.weights, rows, columns, 3);
  ones.store(uniform(conventions.weights.encoding.block, rows * ones.scales().columns, 1));
  for (const size_t stride : {128, 4}) {
    trials.run(fmt::format("{} tokens", columns / stride), [&](Random&) {
      return read_global_scales([&](const GlobalScaleSource& source) {
        Weights weights = ones;
        std::vector<float> given(weights.global.values.size());
        std::vector<GlobalScaleReading> readings;
        for (size_t tile = 0; tile < given.size(); ++tile) {
          given[tile] = source(tile);
          readings.push_back({owner_of(weights, tile), given[tile], given[tile]});
        }
        weights.global.set_multipliers(given);
        const std::vector<float> read = read_weights(trials.backend, conventions, weights, stride);
        // Each scale is read through many weights, and the worst reading is kept.
        for (size_t i = 0; i < read.size(); ++i) {
          GlobalScaleReading& kept =
              readings[weights.global.tile_of(i * stride / columns, i * stride % columns, columns)];
          if (std::isnan(read[i]) ||
              std::abs(read[i] - kept.given) > std::abs(kept.applied - kept.given)) {
            kept.applied = read[i];
          }
        }
        return readings;
      });
    });
  }
  if (has_global_scale(conventions.activations)) {
    trials.run("activations", [&](Random&) {
      return read_global_scales([&](const GlobalScaleSource& source) {
        const float given = source(0) == 1 ? 1 : 0.25F;  // the activations must stay exact in BF16
        return std::vector<GlobalScaleReading>{
            {"the activations", given,
             given * read_weights(trials.backend, conventions, ones, 128, given)[0]}};
      });
    });
  }
}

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

void observe_scale_map(Trials& trials) {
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

ProbeKind gemm_codes() {
  return {"codes", "The GEMM decodes every element and scale code",
          "GEMM codes: all elements and scales (a sample, for 16 bits; 2^-40 to 2^40, for E8M0).",
          observe_codes, judge_codes};
}

ProbeKind gemm_global_scale() {
  return {"global-scale", "The GEMM applies each global scale to its own weights",
          "GEMM global scales: different for each projection, channel or block that has its own, "
          "at 2 and 64 tokens.",
          observe_global_scales, judge_global_scales};
}

ProbeKind gemm_scale_map() {
  return {"scale-map", "Every weight scale is read from where the GEMM declares",
          "Weight scale maps: whole tiles, and padded ones.", observe_scale_map, judge_scale_maps};
}

}  // namespace quantgate
