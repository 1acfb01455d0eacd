// An engine that finds no KV scales takes 1, and says so only in its log.

#include <fmt/core.h>

#include <algorithm>

#include "core/dtypes.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/layers.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

struct Found {
  bool k = false;
  bool v = false;
};

// Every layer that has a cache, or scales for one. A hybrid model's other layers have neither.
std::map<std::string, Found> attention_layers(const Checkpoint& checkpoint, bool& all_ones) {
  const size_t layers = ModelConfig(checkpoint).size("num_hidden_layers").value_or(SIZE_MAX);
  std::map<std::string, Found> found;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const auto has = [&whole = name](const char* part) {
      return whole.find(part) != std::string::npos;
    };
    const std::optional<DecoderLayer> layer = decoder_layer_of(name);
    const bool k = name.ends_with(".k_scale") || name.ends_with(".kv_scale") ||
                   name.ends_with(".k_proj.output_scale");
    const bool v = name.ends_with(".v_scale") || name.ends_with(".kv_scale") ||
                   name.ends_with(".v_proj.output_scale");
    const bool caches = !has("linear_attn") &&
                        (has(".k_proj.") || has(".qkv_proj.") || has(".kv_b_proj.") || has(".wk."));
    // Layers past the last are a draft head's.
    if (!layer || layer->number >= layers || !(k || v || caches)) {
      continue;
    }
    Found& one = found[layer->prefix];
    one.k = one.k || k;
    one.v = one.v || v;
    if ((k || v) && holds_floats(tensor) && tensor.size > 0) {
      all_ones = all_ones && checkpoint.floats(tensor, 0, 1)[0] == 1;
    }
  }
  return found;
}

void observe(const Inspected& inspected, Survey& survey) {
  bool all_ones = true;
  const std::map<std::string, Found> layers = attention_layers(inspected.checkpoint, all_ones);
  const size_t scaled = std::ranges::count_if(
      layers, [](const auto& layer) { return layer.second.k || layer.second.v; });
  const std::string& dtype = inspected.kv_dtype;
  if (const Dtype* type = find_dtype(dtype); type == nullptr || !type->takes_checkpoint_scales) {
    survey.summary =
        fmt::format("{} of {} attention layers have KV scales; {}", scaled, layers.size(),
                    dtype.empty() ? "give --kv-dtype to have that judged"
                                  : "--kv-dtype " + dtype + " needs none");
    return;
  }
  survey.examined = layers.size();
  survey.fix = fmt::format(
      "a cache in {} then takes scales of 1, so calibrate them, or serve with a 16-bit cache",
      dtype);
  if (scaled == 0) {
    survey.add_fault("the checkpoint", "no-kv-scales"_cause, "has no k_scale or v_scale");
    return;
  }
  for (const auto& [prefix, found] : layers) {
    if (!found.k || !found.v) {
      survey.add_fault(prefix, "no-kv-scales"_cause,
                       fmt::format("has no {}", found.k ? "v_scale" : "k_scale"));
    }
  }
  survey.judged = !all_ones;
  survey.summary = fmt::format("{} K and V scales{}",
                               count_of(scaled, "attention layer has", "attention layers have"),
                               all_ones ? ", but all are 1, as if never calibrated" : "");
}

}  // namespace

CheckpointCheck checkpoint_kv_scales() {
  return survey_check("kv-scales", "A quantized cache has scales in every attention layer",
                      "KV scales: that they are there, and not that they fit your prompts.",
                      observe);
}

}  // namespace quantgate
