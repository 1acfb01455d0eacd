#include <fmt/core.h>

#include <cmath>

#include "probes/common/readings.hpp"
#include "probes/gemm/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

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

void observe(Trials& trials) {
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

}  // namespace

ProbeKind gemm_global_scale() {
  return {"gemm/global-scale",
          "The GEMM applies each global scale to its own weights",
          "GEMM global scales: different for each projection, channel or block that has its own, "
          "at 2 and 64 tokens.",
          observe,
          judge_global_scales,
          Needs::global_scales};
}

}  // namespace quantgate
