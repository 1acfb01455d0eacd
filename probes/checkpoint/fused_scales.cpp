// Engines run q, k and v as one NVFP4 GEMM, and gate and up as another, with one global scale each.
// They take the largest and leave the block scales, so the other projections come out misscaled.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "probes/checkpoint/survey.hpp"
#include "reference/block_format.hpp"

namespace quantgate {
namespace {

struct Member {
  std::string leaf;
  float scale;
};

// By the pattern of their names, and the GEMM that they share.
using Sets = std::map<std::pair<std::string, std::string_view>, std::vector<Member>>;

void compare(const Sets& sets, Survey& survey) {
  for (const auto& [key, members] : sets) {
    // Damaged values are another check's.
    if (members.size() < 2 || !std::ranges::all_of(members, [](const Member& member) {
          return member.scale > 0 && std::isfinite(member.scale);
        })) {
      continue;
    }
    ++survey.examined;
    const auto [least, most] = std::ranges::minmax(members, {}, &Member::scale);
    if (const double ratio = static_cast<double>(most.scale) / least.scale;
        ratio > 1 + rounding_slack) {
      std::vector<std::string> listed;
      listed.reserve(members.size());
      for (const Member& member : members) {
        listed.push_back(fmt::format("{} {:.6g}", member.leaf, member.scale));
      }
      survey.add_fault(key.first, "fused-scales-differ"_cause,
                       fmt::format("differs by {:.3g}x: {}", ratio, join(listed, ", ")));
    }
  }
}

// FP8's own scales are left out: engines requantize to the largest, which is right.
void add_to_sets(const Checkpoint& checkpoint, const StoredWeight& weight, Sets& sets) {
  const std::string name = canonical_name(weight.module);
  const auto fusion = std::ranges::find_if(fusions(), [&](const Fusion& one) {
    return one.fused == leaf_of(name) || std::ranges::count(one.parts, leaf_of(name)) > 0;
  });
  const bool is_nvfp4 =
      weight[WeightPart::global_scale] != nullptr || weight.divides(WeightPart::input_scale);
  if (fusion == fusions().end() || !is_nvfp4) {
    return;
  }
  for (const WeightPart part : {WeightPart::global_scale, WeightPart::input_scale}) {
    const StoredTensor* tensor = weight[part];
    if (tensor == nullptr || !float_coding(tensor->dtype) || tensor->size > (1 << 20)) {
      continue;
    }
    const std::vector<float> scales = read_small(checkpoint, *tensor);
    if (fusion->fused != leaf_of(name) && scales.size() == 1) {
      sets[{fmt::format("{}.*{}", parent_of(weight.module), weight.suffix(part)), fusion->fused}]
          .push_back({std::string(leaf_of(weight.module)), scales[0]});
    } else if (tensor->shape.size() == 2 && tensor->shape[1] == 2) {  // a stack's gate and up
      for (size_t i = 0; i < scales.size(); ++i) {
        sets[{fmt::format("{} of expert {}", weight.named(part)->first, i / 2), fusion->fused}]
            .push_back({i % 2 == 0 ? "gate" : "up", scales[i]});
      }
    }
  }
}

void observe(const Inspected& inspected, Survey& survey) {
  const StoredModel& model = inspected.model;
  Sets sets;
  std::string_view parent;
  size_t done = 0;
  for (const StoredWeight& weight : model.tensors.weights) {
    survey.show_progress(++done, model.weight_count());
    // Weights come in the order of their names, so a module's own come together.
    if (!sets.empty() && !weight.module.starts_with(parent)) {
      compare(std::exchange(sets, {}), survey);
    }
    if (sets.empty()) {
      parent = weight.module.substr(0, weight.module.rfind('.') + 1);
    }
    add_to_sets(model.checkpoint, weight, sets);
  }
  compare(sets, survey);
  survey.summary = survey.examined == 0
                       ? "no projections that engines fuse have global scales"
                       : fmt::format("{} of fused projections each share a global scale",
                                     count_of(survey.examined, "set", "sets"));
  survey.fix = "engines use one for all, so quantize with a scale that they share";
}

}  // namespace

CheckpointCheck checkpoint_fused_scales() {
  return survey_check("fused-scales", "Projections that engines fuse share their global scales",
                      observe);
}

}  // namespace quantgate
