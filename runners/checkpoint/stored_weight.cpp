#include "runners/checkpoint/stored_weight.hpp"

#include <algorithm>

#include "runners/checkpoint/module_name.hpp"

namespace quantgate {
namespace {

using enum WeightPart;
using enum Loader;

struct Suffix {
  std::string_view text;
  WeightPart part;
  std::vector<Loader> loaders;  // none means any

  // If a learned parameter could end so too: the ending of the quantized elements beside it.
  const char* beside = nullptr;
};

// A stack of experts is a parameter and no module, so its parts follow an underscore.
const std::vector<Suffix>& suffixes() {
  static const std::vector<Suffix> all = {
      {".weight", elements},
      {".weight_packed", elements, {compressed_tensors}},
      {".qweight", elements, {awq, gptq}},
      {"_proj_blocks", elements, {mxfp4}},
      {".weight_scale", scales, {compressed_tensors, modelopt, fp8}},
      {"_weight_scale", scales, {compressed_tensors, modelopt, fp8}},
      {".weight_scale_inv", scales, {fp8, modelopt}},  // a multiplier, despite its name
      {"_weight_scale_inv", scales, {fp8, modelopt}},
      {"_scale_inv", scales, {fp8}, ""},
      {".scales", scales, {awq, gptq}, ".qweight"},
      {"_proj_scales", scales, {mxfp4}},
      {".weight_scale_2", global_scale, {modelopt}},
      {"_weight_scale_2", global_scale, {modelopt}},
      {".weight_global_scale", global_scale, {compressed_tensors}},
      {".input_scale", input_scale},
      {"_input_scale", input_scale},
      {".activation_scale", input_scale, {fp8}},
      {"_activation_scale", input_scale, {fp8}},
      {".input_global_scale", input_scale, {compressed_tensors}},
      {".scale", scales, {fp8, ggml}, ".weight"},
      {"_scale", scales, {}, ""},
      {".weight_zero_point", zero_points, {compressed_tensors}},
      {".qzeros", zero_points, {awq, gptq}},
      {".g_idx", group_index},
      {".weight_g_idx", group_index},
      {".pre_quant_scale", column_scales},
      {".weight_shape", shape}};
  return all;
}

// "_proj" makes a suffix safe to go by, and stays with the module.
std::string_view cut_off(const Suffix& suffix) {
  return suffix.text.substr(suffix.text.starts_with("_proj") ? 5 : 0);
}

std::pair<std::string_view, WeightPart> split_name(const Checkpoint& checkpoint,
                                                   std::string_view name) {
  for (const Suffix& suffix : suffixes()) {
    if (!name.ends_with(suffix.text)) {
      continue;
    }
    const std::string_view module = name.substr(0, name.size() - cut_off(suffix).size());
    if (suffix.beside == nullptr) {
      return {module, suffix.part};
    }
    const NamedTensor* other = checkpoint.find(std::string(module) + suffix.beside);
    if (other != nullptr && !is_one_of(other->second.dtype, {"F64", "F32", "F16", "BF16"})) {
      return {module, suffix.part};
    }
  }
  return {name, elements};
}

}  // namespace

std::string_view StoredWeight::suffix(WeightPart part) const {
  return named(part) == nullptr ? "" : std::string_view(named(part)->first).substr(module.size());
}

bool StoredWeight::is_named_for(Loader loader, WeightPart part) const {
  const auto found = std::ranges::find(suffixes(), suffix(part), cut_off);
  return found == suffixes().end() || found->loaders.empty() ||
         std::ranges::count(found->loaders, loader) > 0;
}

SortedTensors sort_tensors(const Checkpoint& checkpoint) {
  SortedTensors sorted;
  std::map<std::string_view, StoredWeight> weights;
  for (const NamedTensor& tensor : checkpoint.tensors) {
    if (is_one_of(leaf_of(tensor.first),
                  {"k_scale", "v_scale", "kv_scale", "q_scale", "prob_scale", "output_scale"})) {
      sorted.activation_scales.push_back(&tensor);
      continue;
    }
    const auto [module, part] = split_name(checkpoint, tensor.first);
    StoredWeight& weight = weights.try_emplace(weights.end(), module, StoredWeight{module})->second;
    if (weight.named(part) != nullptr) {
      sorted.doubled.add(tensor.first);
    }
    weight.parts.at(static_cast<size_t>(part)) = &tensor;
  }
  sorted.weights.reserve(weights.size());
  for (const auto& [module, weight] : weights) {
    sorted.weights.push_back(weight);
  }
  return sorted;
}

}  // namespace quantgate
