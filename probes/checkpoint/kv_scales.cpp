// An engine that finds no KV scales takes 1, and says so only in its log.

#include <fmt/core.h>

#include <algorithm>

#include "core/dtypes.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

struct Found {
  bool k = false;
  bool v = false;
};

// Every layer that has a cache, or scales for one. A hybrid model's other layers have neither.
std::map<size_t, Found> attention_layers(const StoredModel& model, bool& all_ones) {
  std::map<size_t, Found> found;
  for (const StoredWeight& weight : model.tensors.weights) {
    if (!is_one_of(leaf_of(weight.module), {"k_proj", "qkv_proj", "kv_b_proj", "wk", "wkv"})) {
      continue;
    }
    if (const ModulePlace place = model.place_of(weight.module);
        place.region == Region::decoder && !contains(place.path, "linear_attn")) {
      found.try_emplace(place.layer);
    }
  }
  for (const auto* named : model.tensors.activation_scales) {
    const auto& [name, tensor] = *named;
    const bool both = name.ends_with(".kv_scale");
    const bool k = both || name.ends_with(".k_scale") || name.ends_with(".k_proj.output_scale");
    const bool v = both || name.ends_with(".v_scale") || name.ends_with(".v_proj.output_scale");
    if (const ModulePlace place = model.place_of(name);
        (k || v) && place.region == Region::decoder) {
      found[place.layer].k |= k;
      found[place.layer].v |= v;
      if (const std::optional<Coding> coding = float_coding(tensor.dtype);
          coding && tensor.size > 0) {
        PlaneReader reader(model.checkpoint, Plane::flat(tensor, *coding));
        all_ones = all_ones && reader.read(0, {0, 1, 0, 1})[0] == 1;
      }
    }
  }
  return found;
}

void observe(const Inspected& inspected, Survey& survey) {
  using KvScales = QuantizationConfig::KvScales;
  const StoredModel& model = inspected.model;
  const KvScales declared = model.quantization.kv_scales;
  bool all_ones = true;
  const std::map<size_t, Found> layers = attention_layers(model, all_ones);
  const size_t scaled = std::ranges::count_if(
      layers, [](const auto& layer) { return layer.second.k || layer.second.v; });
  // Left to itself, an engine takes the cache that the config declares.
  const bool by_config = is_one_of(lower_case(trim(inspected.kv_dtype)), {"", "auto"}) &&
                         declared != KvScales::undeclared && model.is_whole();
  const std::string dtype = by_config ? "fp8" : inspected.kv_dtype;
  if (const Dtype* type = find_dtype(dtype); type == nullptr || !type->takes_checkpoint_scales) {
    survey.summary =
        fmt::format("{} of {} attention layers have KV scales; {}", scaled, layers.size(),
                    dtype.empty() ? "give --kv-dtype to have that judged"
                                  : "--kv-dtype " + dtype + " needs none");
    return;
  }
  survey.examined = layers.size();
  survey.reach = "KV scales: that they are there, and not that they fit your prompts.";
  survey.fix = fmt::format(
      "a cache in {}{} then takes scales of 1, so calibrate them, or serve with a 16-bit cache",
      dtype, by_config ? ", which the config declares," : "");
  if (scaled == 0 && declared == KvScales::stored_or_cast) {
    survey.judged = false;
    survey.summary =
        "the config declares a quantized cache and no scale is stored, as in Model Optimizer's "
        "cast recipes; engines then take scales of 1";
    return;
  }
  if (scaled == 0) {
    survey.add_fault("the checkpoint", "no-kv-scales"_cause, "has no k_scale or v_scale");
    return;
  }
  for (const auto& [layer, found] : layers) {
    if (!found.k || !found.v) {
      survey.add_fault(fmt::format("layer {}", layer), "no-kv-scales"_cause,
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
                      observe);
}

}  // namespace quantgate
