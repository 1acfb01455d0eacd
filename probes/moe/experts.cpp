#include <fmt/core.h>

#include <algorithm>

#include "probes/common/comparison.hpp"
#include "probes/moe/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using Change = Lead<Moe>::Change;
constexpr auto rerun = Lead<Moe>::Test::kernel;

void route_each_token_to(Moe& call, const std::function<size_t(size_t token)>& expert) {
  call.routing = Routing::of(RoutingMethod::softmax_top_k_renormalized, 1);
  std::ranges::fill(call.logits, 0);
  for (size_t token = 0; token < call.tokens(); ++token) {
    call.logits[token * call.experts.size() + expert(token)] = 2;
  }
}

// The scales become one value, of about their size. So does their tiles' padding.
void level_scales(Weights& weights) {
  const Encoding& encoding = weights.format.encoding;
  const float scale = encoding.block.scale_rule == ScaleRule::nearest_e4m3 ? 32 : 0x1p-5F;
  for (size_t i = 0; i < weights.scales().size(); ++i) {
    const size_t at = encoding.packing == Packing::planes
                          ? weights.scales_offset() + i * encoding.scale_bytes()
                          : weights.place(i).scale;
    encoding.store_scale(scale, weights.bytes.data() + at);
  }
}

// Scale tiles pad each expert's rows to 128, which an offset must allow for.
void observe(Trials& trials) {
  const MoeConventions conventions = trials.backend.moe(trials.format);
  const Change first_only = [](Moe& call) { route_each_token_to(call, [](size_t) { return 0; }); };
  const Leads<Moe> leads = {
      {"expert-offset"_cause,
       "later experts' scales are read from the wrong offset, for the first expert is right, and "
       "so are all once their scales are equal",
       first_only, rerun, on_all_weights(level_scales)},
      {"expert-offset"_cause, "the first expert is right, and later ones are wrong", first_only,
       rerun}};
  std::vector<std::pair<size_t, size_t>> sizes = {{192, 128}, {128, 192}};
  if (trials.full) {
    sizes.insert(sizes.end(), {{1600, 320}, {2880, 192}});
  }
  for (const auto& size : sizes) {
    trials.run(fmt::format("hidden size {}, inner size {}",
                           in_whole_groups(size.first, conventions.activations),
                           in_whole_groups(size.second, conventions.activations)),
               [&](Random& random) {
                 Moe call =
                     random_moe(conventions,
                                {24, 3, size.first, size.second, Input::mixed_magnitudes}, random);
                 route_each_token_to(call, [](size_t token) { return token % 3; });
                 return compare(trials.backend, call, leads);
               });
  }
}

}  // namespace

ProbeKind moe_experts() {
  return {"moe/experts", "Every expert is right, at sizes that fill no tile",
          "Expert offsets: sizes of 192 (1600 and 2880 with --full), rounded up to whole groups of "
          "activations.",
          observe, judge_comparisons};
}

}  // namespace quantgate
