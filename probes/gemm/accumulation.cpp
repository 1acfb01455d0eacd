#include <fmt/core.h>

#include <algorithm>

#include "probes/common/accumulation.hpp"
#include "probes/gemm/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

// Both operands have a mean, so that the running sum grows.
void observe(Trials& trials) {
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  for (size_t columns = 256; columns <= (trials.full ? 65536 : 16384); columns *= 4) {
    trials.run(fmt::format("{} columns", columns), [&](Random& random) {
      const auto offset = [&](size_t rows) {
        std::vector<float> values = draw(random, rows * columns);
        std::ranges::for_each(values, [](float& x) { x = round_to_bf16(x + 1); });
        return values;
      };
      const size_t outputs = round_up(16, conventions.row_multiple);
      const std::vector<float> weights = offset(outputs);
      Json::Object measured =
          compare(trials.backend, call_on(conventions, outputs, weights, offset(2)));
      measured.insert({{"series", "columns"}, {"length", columns}});
      return measured;
    });
  }
}

}  // namespace

ProbeKind gemm_accumulation() {
  return {"gemm/accumulation", "The error does not grow with the columns",
          "GEMM sums: 16K columns; 64K with --full.", observe, judge_drift};
}

}  // namespace quantgate
