// Do the scales fit their weights, and the weights the config? Architectures bend every rule here,
// so a size is wrong only if no reading of the config gives it.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"
#include "probes/checkpoint/layers.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

// The sizes that an axis may have, and the keys that they come from. None means any.
struct Allowed {
  std::set<size_t> sizes;
  std::string source;
};

Allowed sizes_named(const ModelConfig& config, std::initializer_list<const char*> words) {
  Allowed allowed{.source = *words.begin()};
  for (const auto& [key, value] : config.text.members()) {
    if (std::ranges::any_of(words, [&name = key](const char* word) {
          return name.find(word) != std::string::npos;
        })) {
      for (const Json& size : value.is_array() ? value.items() : Json::Array{value}) {
        allowed.sizes.insert(std::max<int64_t>(size.if_integer().value_or(0), 0));
      }
    }
  }
  allowed.sizes.erase(0);
  return config.text[allowed.source].is_null() ? Allowed{} : allowed;
}

Allowed also_times(Allowed allowed, size_t factor) {
  for (const size_t size : std::set(allowed.sizes)) {
    allowed.sizes.insert(factor * size);
  }
  return allowed;
}

// A key such as v_head_dim or num_global_key_value_heads means that layers differ.
bool has_plain_heads(const ModelConfig& config) {
  return std::ranges::none_of(config.text.members(), [](const auto& member) {
    const std::string& key = member.first;
    const bool plain = key == "head_dim" || key == "num_attention_heads" ||
                       key == "num_key_value_heads" || key.starts_with("linear_") ||
                       key.starts_with("mamba_");
    const bool of_heads = key.find("head_dim") != std::string::npos ||
                          key.find("_heads") != std::string::npos || key == "kv_channels";
    return of_heads && !member.second.is_null() && (!plain || member.second.is_array());
  });
}

// By a projection's name, its rows and its columns.
std::map<std::string, std::array<Allowed, 2>> expected_shapes(const ModelConfig& config) {
  if (!config.size("hidden_size") || !config.text["block_configs"].is_null() ||
      !config.text["per_layer_config"].is_null()) {
    return {};
  }
  const Allowed hidden = sizes_named(config, {"hidden_size", "latent_size"});
  const size_t shared =
      config.size("n_shared_experts").value_or(config.size("num_shared_experts").value_or(1));
  const Allowed inner = also_times(sizes_named(config, {"intermediate_size", "ffn_"}),
                                   config.text["use_double_wide_mlp"] == Json(true) ? 2 : shared);
  Allowed queries;
  Allowed keys;
  if (const auto heads = config.size("num_attention_heads"); heads && has_plain_heads(config)) {
    // Gemma's configs leave out a head_dim that is their class's default.
    const bool defaulted = config.text["model_type"].text_or("").starts_with("gemma");
    if (const auto size = config.size("head_dim"); size || !defaulted) {
      const size_t head = size.value_or(*config.size("hidden_size") / *heads);
      queries = {{*heads * head}, "num_attention_heads x head_dim"};
      keys = {{config.size("num_key_value_heads").value_or(*heads) * head},
              "num_key_value_heads x head_dim"};
    }
  }
  const bool gated = config.text["attn_output_gate"] == Json(true) ||
                     !config.text["linear_conv_kernel_dim"].is_null();
  // A draft model's first layer takes the embedding beside the hidden state.
  const Allowed input = also_times(hidden, config.text["draft_vocab_size"].is_null() ? 1 : 2);
  return {{"q_proj", {also_times(queries, gated ? 2 : 1), input}},
          {"k_proj", {keys, input}},
          {"v_proj", {keys, input}},
          {"o_proj", {hidden, queries}},
          {"gate_proj", {inner, hidden}},
          {"up_proj", {inner, hidden}},
          {"down_proj", {hidden, inner}},
          {"w1", {inner, hidden}},
          {"w3", {inner, hidden}},
          {"w2", {hidden, inner}}};
}

// A folder may hold NVFP4's scales alone, which still tell.
std::optional<TensorShape> matrix_of(const Linear& linear) {
  if (linear.elements == nullptr && linear.scales->dtype == "F8_E4M3" &&
      linear.scales->shape.size() == 2) {
    return TensorShape{linear.scales->shape[0], 16 * linear.scales->shape[1]};
  }
  return linear.matrix();
}

void check_against_config(const Linear& linear, const TensorShape& shape,
                          const std::array<Allowed, 2>& expected, Survey& survey) {
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto& [sizes, source] = expected.at(axis);
    if (!sizes.empty() && !sizes.contains(shape[axis])) {
      survey.add_fault(
          linear.module, "wrong-shape"_cause,
          fmt::format("has {} {}, and the config's {} is {}", shape[axis],
                      axis == 0 ? "rows" : "columns", source, fmt::join(sizes, " or ")));
      return;
    }
  }
}

void check_scales(const Linear& linear, const TensorShape& shape, const ModelConfig& config,
                  Survey& survey) {
  // A config may tell only of its FP8 layers, beside FP4 experts.
  const bool declared =
      !config.tiles.empty() &&
      (!linear.holds_fp4() || config.method.starts_with("compressed-tensors") ||
       std::ranges::any_of(config.tiles, [](Tile tile) { return tile.rows == 1; }));
  // Projections that are stored fused may keep a scale for each.
  const bool for_each_part =
      leaf_of(linear.module).ends_with("qkv_proj") || leaf_of(linear.module) == "gate_up_proj";
  if ((for_each_part && element_count(linear.scales->shape) <= 3) ||
      linear.tile(declared ? config.tiles : std::vector<Tile>())) {
    return;
  }
  const std::string wanted =
      declared ? "; the config gives " + describe(config.tiles[0].grid(shape[0], shape[1])) : "";
  survey.add_fault(linear.module, "wrong-shape"_cause,
                   fmt::format("has scales of {} for weights of {}{}",
                               describe(linear.scales->shape), describe(shape), wanted));
}

// A part is missing if others of its kind are there, or if the config names a library that writes
// it. Other libraries keep their scales under names that are not known here.
void check_parts(const Checkpoint& checkpoint, const ModelConfig& config, Survey& survey) {
  const bool names_are_known =
      std::ranges::any_of(std::array{"compressed-tensors", "modelopt", "fp8"},
                          [&](const char* method) { return config.method.starts_with(method); });
  std::set<std::string> scaled_types;
  bool any_global = false;
  for_each_linear(checkpoint, [&](const Linear& linear) {
    if (linear.elements != nullptr && linear.scales != nullptr &&
        dtype_bits(linear.elements->dtype) <= 8) {
      scaled_types.insert(linear.elements->dtype);
    }
    any_global = any_global || (linear.holds_fp4() && linear.global != nullptr);
  });
  for_each_linear(checkpoint, [&](const Linear& linear) {
    if (linear.elements == nullptr) {
      return;
    }
    const bool declared =
        names_are_known && decoder_layer_of(linear.module) && linear.elements->shape.size() == 2;
    const bool has_scaled_peers = scaled_types.contains(linear.elements->dtype);
    const bool packed = checkpoint.find(linear.module + ".weight_packed") != nullptr;
    if (linear.scales == nullptr &&
        (has_scaled_peers || packed || (declared && dtype_bits(linear.elements->dtype) <= 8))) {
      survey.add_fault(linear.module, "missing-tensor"_cause,
                       has_scaled_peers ? "has quantized weights and no scales, unlike other layers"
                                        : "has quantized weights and no scales");
    } else if ((any_global || declared) && linear.scales != nullptr && linear.holds_fp4() &&
               linear.global == nullptr && linear.scales->dtype == "F8_E4M3") {
      survey.add_fault(linear.module, "missing-tensor"_cause,
                       any_global ? "has no global scale, unlike other NVFP4 layers"
                                  : "is NVFP4, and has no global scale");
    }
  });
}

void observe(const Inspected& inspected, Survey& survey) {
  const Checkpoint& checkpoint = inspected.checkpoint;
  const ModelConfig config(checkpoint);
  const auto expected = expected_shapes(config);
  size_t with_config = 0;
  size_t with_scales = 0;
  for_each_linear(checkpoint, [&](const Linear& linear) {
    const std::optional<TensorShape> shape = matrix_of(linear);
    if (!shape || (config.has_6_bit_weights && linear.holds_fp4())) {
      return;
    }
    const auto rule =
        decoder_layer_of(linear.module) ? expected.find(leaf_of(linear.module)) : expected.end();
    const bool scaled = linear.elements != nullptr && linear.scales != nullptr;
    if (rule != expected.end()) {
      ++with_config;
      check_against_config(linear, *shape, rule->second, survey);
    }
    if (scaled) {
      ++with_scales;
      check_scales(linear, *shape, config, survey);
    }
    survey.examined += scaled || rule != expected.end() ? 1 : 0;
  });
  if (checkpoint.missing_shards.count == 0) {
    check_parts(checkpoint, config, survey);
  }
  survey.summary =
      survey.examined == 0
          ? "no matrix has scales or sizes in a config to be held to"
          : fmt::format("{} the config's sizes, and {} their scales",
                        count_of(with_config, "matrix fits", "matrices fit"), with_scales);
  survey.fix = "check that config.json belongs to these weights";
}

}  // namespace

CheckpointCheck checkpoint_shapes() {
  return survey_check(
      "shapes", "Scales fit their weights, and weights the config",
      "Shapes: FP4, FP8 and wider matrices; not stacked experts, or integer formats.", observe);
}

}  // namespace quantgate
