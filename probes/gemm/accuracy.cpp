// The GEMM on ordinary data, against the reference on the same bytes.

#include <fmt/core.h>

#include <algorithm>

#include "probes/common/accumulation.hpp"
#include "probes/common/inputs.hpp"
#include "probes/probe_list.hpp"
#include "probes/common/repeatability.hpp"

namespace quantgate {
namespace {

struct Sizes {
  size_t tokens;
  size_t rows;
  size_t columns;
  Input input = Input::gaussian;
};

Gemm call_on(const GemmConventions& conventions, size_t rows, const std::vector<float>& weights,
             std::vector<float> x) {
  Gemm call{{conventions.weights, rows, weights.size() / rows},
            std::move(x),
            conventions.activations,
            has_global_scale(conventions.activations) ? 0.3F : 1};
  call.weights.write(weights);
  avoid_ties(call.x, call.weights.columns, call.activations, call.activation_scale);
  return call;
}

Gemm random_call(const GemmConventions& conventions, const Sizes& sizes, Random& random) {
  const size_t columns = in_whole_groups(sizes.columns, conventions.activations);
  const size_t rows = round_up(sizes.rows, conventions.row_multiple);
  const std::vector<float> weights = draw(random, rows * columns, 0.05F, sizes.input, columns);
  return call_on(conventions, rows, weights,
                 draw(random, sizes.tokens * columns, 1, sizes.input, columns));
}

void refill_padding(Gemm& call, uint8_t byte) {
  const Quantized stored = call.weights.load();
  std::ranges::fill(call.weights.bytes, byte);
  call.weights.store(stored);
}

void observe_accuracy(Trials& trials) {
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  trials.run("16 x 128 x 512", [&](Random& random) {
    const std::vector<float> weights = draw(random, size_t{128} * 512, 0.05F);
    const Gemm call = call_on(conventions, 128, weights, draw(random, size_t{16} * 512));
    const Gemm exact = call_on({{}, {{plain_bf16}}}, 128, weights, call.x);
    return Comparison(trials.backend, call).measure({}, &exact);
  });
  std::vector<Sizes> all = {{1, 200, 320},
                            {7, 72, 1600},
                            {65, 136, 192},
                            {131, 40, 128},
                            {5, 128, 512, Input::outlier_channels},
                            {5, 128, 512, Input::mixed_magnitudes}};
  for (const size_t tokens : {2, 8, 31, 32, 33, 127, 128, 129, 513}) {
    if (trials.full) {
      all.push_back({tokens, 328, 2880});
    }
  }
  for (const Sizes& sizes : all) {
    trials.run(fmt::format(
                   "{} x {} x {}, {}", sizes.tokens, round_up(sizes.rows, conventions.row_multiple),
                   in_whole_groups(sizes.columns, conventions.activations), name_of(sizes.input)),
               [&](Random& random) {
                 return compare(trials.backend, random_call(conventions, sizes, random));
               });
  }
  if (has_global_scale(conventions.activations)) {
    trials.run("activations with subnormal scales", [&](Random& random) {
      Gemm call = random_call(conventions, {5, 128, 256}, random);
      const auto scale_by = [](Gemm& changed, float scale) {
        changed.activation_scale = scale;
        avoid_ties(changed.x, changed.weights.columns, changed.activations, scale);
      };
      scale_by(call, 70);
      return compare(
          trials.backend, call,
          {{cause::subnormals, "the output is right only once the activations' scales are normal",
            [&](Gemm& normal) { scale_by(normal, 1); }, Lead<Gemm>::Test::kernel}});
    });
  }
  if (conventions.ignores_nan_padding) {
    trials.run("NaN in the scale tiles' padding", [&](Random& random) {
      Gemm call = random_call(conventions, {3, 76, 192}, random);
      refill_padding(call, 0xFF);
      return compare(trials.backend, call,
                     {{cause::padding,
                       "the scale tiles' padding is read, for the output is right once it is zero",
                       [](Gemm& clean) { refill_padding(clean, 0); }, Lead<Gemm>::Test::kernel}});
    });
  }
}

// Both operands have a mean, so that the running sum grows.
void observe_accumulation(Trials& trials) {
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

void observe_repeats(Trials& trials) {
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  trials.run("9 tokens", [&](Random& random) {
    const Gemm call = random_call(conventions, {9, 136, 256}, random);
    RepeatPlan<Gemm> plan{call, conventions.repeatable, call};
    plan.disturbance.x = draw(random, 130 * call.weights.columns, 64);
    avoid_ties(plan.disturbance.x, call.weights.columns, call.activations, call.activation_scale);
    for (size_t token = 0; token < call.tokens(); ++token) {
      plan.alone.push_back(call);
      plan.alone.back().x =
          tiled(std::span(call.x).subspan(token * call.weights.columns, call.weights.columns), 1);
    }
    const Gemm other = random_call(conventions, {9, 136, 256}, random);
    plan.changes.emplace_back("activations", call).second.x = other.x;
    plan.changes.emplace_back("weights", call).second.weights = other.weights;
    return measure_repeats(trials, plan);
  });
}

}  // namespace

ProbeKind gemm_accuracy() {
  return {"accuracy", "The GEMM is as close to the truth as BF16 allows",
          "GEMM error: 1 to 131 tokens (513 with --full), at the most awkward sizes that the "
          "kernel takes.",
          observe_accuracy, judge_comparisons};
}

ProbeKind gemm_accumulation() {
  return {"accumulation", "The error does not grow with the columns",
          "GEMM sums: 16K columns; 64K with --full.", observe_accumulation, judge_drift};
}

ProbeKind gemm_repeat() {
  return {"repeat", "The GEMM does not depend on the run, earlier calls or the batch",
          repeat_reach("GEMM"), observe_repeats, judge_repeats};
}

}  // namespace quantgate
