// Many models give their sliding-window layers another rope than their full ones. A config that
// passes through another version of transformers can lose it, and only long prompts show that.

#include <algorithm>

#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

bool mixes_layers(const ModelConfig& config) {
  // MiMo marks its sliding layers with a 1.
  for (const auto& [key, mark] : {std::pair{"layer_types", Json("sliding_attention")},
                                  std::pair{"hybrid_layer_pattern", Json(1)}}) {
    if (const Json::Array types = config.text[key].items_or_none(); !types.empty()) {
      const auto sliding = std::ranges::count(types, mark);
      return sliding > 0 && sliding < std::ssize(types);
    }
  }
  return config.size({"sliding_window_pattern"}) > 1;
}

bool has_rope_for(const ModelConfig& config, const char* layer_type) {
  return config.text["rope_parameters"][layer_type].is_object() ||
         config.text["rope_scaling"][layer_type].is_object();
}

// Or under a key such as rope_local_base_freq or swa_rope_theta.
bool has_sliding_rope(const ModelConfig& config) {
  return has_rope_for(config, "sliding_attention") ||
         (config.text.is_object() &&
          std::ranges::any_of(config.text.members(), [](const auto& member) {
            const auto has = [&](const char* word) {
              return member.first.find(word) != std::string::npos;
            };
            return has("rope") && (has("local") || has("swa") || has("sliding")) &&
                   !member.second.is_null();
          }));
}

void observe(const Inspected& inspected, Survey& survey) {
  const ModelConfig& config = inspected.model.config;
  if (!mixes_layers(config)) {
    survey.summary = "the config has no sliding-window layers beside full ones";
    return;
  }
  survey.examined = 1;
  survey.fix = "copy them from the original model's config.json";
  const std::string subject = "the sliding-window layers";
  if (has_sliding_rope(config)) {
    survey.summary = subject + " have rope settings of their own";
  } else if (has_rope_for(config, "full_attention")) {
    survey.add_fault(subject, "sliding-rope"_cause,
                     "have no rope settings, though the full layers have their own");
  } else if (inspected.original == nullptr || !inspected.original->config.whole.is_object() ||
             inspected.original->checkpoint.ggml != nullptr) {
    survey.judged = false;
    survey.summary = subject +
                     " have no rope settings of their own. That is right for some models, "
                     "such as gpt-oss and Gemma 2; --against compares with the original";
  } else if (has_sliding_rope(inspected.original->config)) {
    survey.add_fault(subject, "sliding-rope"_cause,
                     "have no rope settings of their own, and the original's do");
  } else {
    survey.summary = subject + " have no rope settings of their own, as in the original";
  }
}

}  // namespace

CheckpointCheck checkpoint_sliding_rope() {
  return survey_check("sliding-rope", "Sliding-window layers keep their own rope settings",
                      observe);
}

}  // namespace quantgate
