// Engines run q, k and v as one NVFP4 GEMM, and gate and up as another, with one global scale each.
// They take the largest and leave the block scales, so the other projections come out misscaled.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "probes/checkpoint/layers.hpp"
#include "probes/checkpoint/survey.hpp"
#include "reference/block_format.hpp"

namespace quantgate {
namespace {

const std::vector<std::vector<std::string>> fused_sets = {{"q_proj", "k_proj", "v_proj"},
                                                          {"gate_proj", "up_proj"},
                                                          {"w1", "w3"},
                                                          {"wq", "wk", "wv"},
                                                          {"q_a_proj", "kv_a_proj_with_mqa"},
                                                          {"in_proj_qkv", "in_proj_z"},
                                                          {"in_proj_b", "in_proj_a"}};

// FP8's own scales are left out: engines requantize to the largest, which is right.
bool is_global(const Checkpoint& checkpoint, const ScaleName& scale) {
  return scale.role == ScaleRole::weights_global || scale.divides ||
         (scale.part == "input_scale" && Linear(checkpoint, scale.module).global != nullptr);
}

// Each set is compared when its first member that has the scale comes up.
void compare_set(const Checkpoint& checkpoint, const ScaleName& scale,
                 const std::vector<std::string>& leaves, Survey& survey) {
  const std::string leaf = leaf_of(scale.module);
  const std::string parent = scale.module.substr(0, scale.module.size() - leaf.size());
  std::vector<float> values;
  std::vector<std::string> listed;
  for (const std::string& other : leaves) {
    const StoredTensor* tensor = checkpoint.find(parent + other + "." + scale.part);
    if (tensor == nullptr || !holds_floats(*tensor) || element_count(tensor->shape) != 1) {
      continue;
    }
    if (values.empty() && other != leaf) {
      return;
    }
    values.push_back(checkpoint.floats(*tensor, 0, 1)[0]);
    listed.push_back(fmt::format("{} {:.6g}", other, values.back()));
  }
  // Damaged values are another check's.
  if (values.size() < 2 ||
      !std::ranges::all_of(values, [](float x) { return x > 0 && std::isfinite(x); })) {
    return;
  }
  ++survey.examined;
  if (const double ratio = static_cast<double>(std::ranges::max(values)) / std::ranges::min(values);
      ratio > 1 + rounding_slack) {
    survey.add_fault(parent + "*." + scale.part, "fused-scales-differ"_cause,
                     fmt::format("differs by {:.3g}x: {}", ratio, join(listed, ", ")));
  }
}

void observe(const Inspected& inspected, Survey& survey) {
  const Checkpoint& checkpoint = inspected.checkpoint;
  size_t done = 0;
  for (const auto& entry : checkpoint.tensors) {
    survey.show_progress(++done, checkpoint.tensors.size());
    const std::optional<ScaleName> scale = as_scale(checkpoint, entry.first);
    for (const std::vector<std::string>& leaves : fused_sets) {
      if (scale && std::ranges::count(leaves, leaf_of(scale->module)) > 0 &&
          is_global(checkpoint, *scale)) {
        compare_set(checkpoint, *scale, leaves, survey);
      }
    }
  }
  survey.summary = survey.examined == 0
                       ? "no projections that engines fuse have global scales"
                       : fmt::format("{} of fused projections each share a global scale",
                                     count_of(survey.examined, "set", "sets"));
  survey.fix = "engines use one for all, so quantize with a scale that they share";
}

}  // namespace

CheckpointCheck checkpoint_fused_scales() {
  return survey_check("fused-scales", "Projections that engines fuse share their global scales", "",
                      observe);
}

}  // namespace quantgate
