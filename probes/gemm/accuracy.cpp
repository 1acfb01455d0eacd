#include <fmt/core.h>

#include <algorithm>

#include "probes/gemm/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void refill_padding(Gemm& call, uint8_t byte) {
  const Quantized stored = call.weights.load();
  std::ranges::fill(call.weights.bytes, byte);
  call.weights.store(stored);
}

void observe(Trials& trials) {
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  trials.run("16 x 128 x 512", [&](Random& random) {
    const std::vector<float> weights = draw(random, size_t{128} * 512, 0.05F);
    const Gemm call = call_on(conventions, 128, weights, draw(random, size_t{16} * 512));
    const Gemm exact = call_on({{}, {{plain_bf16}}}, 128, weights, call.x);
    return Comparison(trials.backend, call).measure({}, &exact);
  });
  std::vector<GemmSizes> all = {{1, 200, 320},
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
  if (const ModelShapes* model = trials.model) {
    // One side at a time, since both at once would take minutes.
    for (const size_t size : {model->hidden, 2 * model->inner}) {
      all.push_back({model->step_tokens, std::max<size_t>(size, 1), 256});
    }
    for (const size_t size : {model->hidden, model->inner, model->q_heads * model->head_size}) {
      all.push_back({model->step_tokens + 1, 128, round_up(std::max<size_t>(size, 1), 64)});
    }
  }
  for (const GemmSizes& sizes : all) {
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
          {{"subnormals"_cause, "the output is right only once the activations' scales are normal",
            [&](Gemm& normal) { scale_by(normal, 1); }, Lead<Gemm>::Test::kernel}});
    });
  }
  if (conventions.ignores_nan_padding) {
    trials.run("NaN in the scale tiles' padding", [&](Random& random) {
      Gemm call = random_call(conventions, {3, 76, 192}, random);
      refill_padding(call, 0xFF);
      return compare(trials.backend, call,
                     {{"padding"_cause,
                       "the scale tiles' padding is read, for the output is right once it is zero",
                       [](Gemm& clean) { refill_padding(clean, 0); }, Lead<Gemm>::Test::kernel}});
    });
  }
}

}  // namespace

ProbeKind gemm_accuracy() {
  return {"gemm/accuracy", "The GEMM is as close to the truth as BF16 allows",
          "GEMM error: 1 to 131 tokens (513 with --full), at the most awkward sizes that the "
          "kernel takes.",
          observe, judge_comparisons};
}

}  // namespace quantgate
