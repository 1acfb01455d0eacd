#include "probes/checkpoint/expected_sizes.hpp"

#include <algorithm>

namespace quantgate {
namespace {

using Allowed = ExpectedSizes::Allowed;

// Of every key that holds one of these words, if the config has the first itself.
Allowed sizes_named(const ModelConfig& config, std::initializer_list<std::string_view> words) {
  Allowed allowed{.source = std::string(*words.begin())};
  for (const auto& [key, value] : members_or_none(config.text)) {
    if (contains_any(key, words)) {
      for (const Json& size : value.is_array() ? value.items() : Json::Array{value}) {
        allowed.sizes.insert(size_in(size));
      }
    }
  }
  allowed.sizes.erase(0);
  return config.text[allowed.source].is_null() ? Allowed{} : allowed;
}

Allowed exactly(size_t size, const char* source) {
  return size == 0 ? Allowed{} : Allowed{{size}, source};
}

Allowed times(const Allowed& allowed, std::initializer_list<size_t> factors) {
  Allowed result{.source = allowed.source};
  for (const size_t size : allowed.sizes) {
    for (const size_t factor : factors) {
      result.sizes.insert(factor * size);
    }
  }
  return result;
}

bool has_output_gate(const ModelConfig& config) {
  return config.text["attn_output_gate"] == Json(true) ||
         config.size({"linear_conv_kernel_dim"}) > 0;
}

}  // namespace

ExpectedSizes::ExpectedSizes(const ModelConfig& config) {
  if (config.hidden_size == 0 || !config.text["block_configs"].is_null() ||
      !config.text["per_layer_config"].is_null()) {
    return;
  }
  const Allowed hidden = sizes_named(config, {"hidden_size", "latent_size"});
  // A vocabulary may be padded.
  Allowed vocabulary = exactly(config.size({"draft_vocab_size", "vocab_size"}), "vocab_size");
  vocabulary.or_more = true;
  by_name_["embed_tokens"] = by_name_["lm_head"] = {vocabulary, hidden};
  by_name_["input_layernorm"] = by_name_["post_attention_layernorm"] = by_name_["norm"] = {hidden};
  if (config.size({"zero_expert_num"}) == 0) {
    by_name_["mlp.gate"] = {exactly(config.experts, "number of experts"), hidden};
  }
  add_feed_forward(config, hidden);
  add_attention(config, hidden);
  add_latent_attention(config, hidden);
  add_gated_delta(config, hidden);
}

void ExpectedSizes::add_feed_forward(const ModelConfig& config, const Allowed& hidden) {
  if (config.text["block_auto_adjust_ff_dim"] == Json(true)) {
    return;  // LFM2 derives another size from the one that it states
  }
  const size_t shared =
      std::max<size_t>(config.size({"n_shared_experts", "num_shared_experts"}), 1);
  const char* first =
      config.text["intermediate_size"].is_null() && config.size({"moe_intermediate_size"}) > 0
          ? "moe_intermediate_size"
          : "intermediate_size";
  const Allowed inner =
      times(sizes_named(config, {first, "intermediate_size", "ffn_", "expert_dim"}),
            {1, config.text["use_double_wide_mlp"] == Json(true) ? 2 : shared});
  by_name_["gate_proj"] = by_name_["up_proj"] = {inner, hidden};
  by_name_["gate_up_proj"] = {times(inner, {2}), hidden};
  by_name_["down_proj"] = {hidden, inner};
  if (const Allowed routed =
          exactly(config.size({"moe_intermediate_size"}), "moe_intermediate_size");
      !routed.sizes.empty()) {
    by_name_["mlp.experts.gate_proj"] = by_name_["mlp.experts.up_proj"] = {routed, hidden};
    by_name_["mlp.experts.gate_up_proj"] = {times(routed, {2}), hidden};
    by_name_["mlp.experts.down_proj"] = {hidden, routed};
  }
}

void ExpectedSizes::add_attention(const ModelConfig& config, const Allowed& hidden) {
  std::vector<size_t> rows = config.qkv_rows();
  rows.resize(3);
  const Allowed queries = exactly(rows[0], "num_attention_heads x head_dim");
  const Allowed keys = exactly(rows[1], "num_key_value_heads x head_dim");
  const size_t gated = has_output_gate(config) ? 2 : 1;
  // A draft model's first layer takes the embedding beside the hidden state.
  const Allowed input = times(hidden, {1, config.size({"draft_vocab_size"}) == 0 ? 1U : 2U});
  by_name_["self_attn.q_proj"] = {times(queries, {1, gated}), input};
  by_name_["self_attn.k_proj"] = by_name_["self_attn.v_proj"] = {keys, input};
  by_name_["self_attn.o_proj"] = {hidden, queries};
  by_name_["self_attn.qkv_proj"] = {Allowed{}, input};
}

void ExpectedSizes::add_latent_attention(const ModelConfig& config, const Allowed& hidden) {
  const size_t latent = config.size({"kv_lora_rank"});
  const size_t heads = config.size({"num_attention_heads"});
  const size_t rope = config.size({"qk_rope_head_dim"});
  const size_t nope = config.size({"qk_nope_head_dim"});
  const size_t value = config.size({"v_head_dim"});
  if (latent == 0 || heads == 0 || nope == 0 || config.size({"swa_kv_lora_rank"}) > 0) {
    return;
  }
  const Allowed query_rank = exactly(config.size({"q_lora_rank"}), "q_lora_rank");
  by_name_["self_attn.q_a_proj"] = {query_rank, hidden};
  by_name_["self_attn.q_b_proj"] = {
      times(exactly(heads * (nope + rope), "num_attention_heads x qk_head_dim"),
            {1, has_output_gate(config) ? 2U : 1U}),
      query_rank};
  by_name_["self_attn.kv_a_proj_with_mqa"] = {
      exactly(latent + rope, "kv_lora_rank + qk_rope_head_dim"), hidden};
  by_name_["self_attn.kv_b_proj"] = {
      exactly(value == 0 ? 0 : heads * (nope + value),
              "num_attention_heads x (qk_nope_head_dim + v_head_dim)"),
      exactly(latent, "kv_lora_rank")};
}

void ExpectedSizes::add_gated_delta(const ModelConfig& config, const Allowed& hidden) {
  const size_t heads = config.size({"linear_num_value_heads"});
  const size_t keys = config.size({"linear_num_key_heads"}) * config.size({"linear_key_head_dim"});
  const size_t values = heads * config.size({"linear_value_head_dim"});
  if (keys == 0 || values == 0) {
    return;
  }
  const Allowed output = exactly(values, "linear_num_value_heads x linear_value_head_dim");
  const Allowed gates = exactly(heads, "linear_num_value_heads");
  by_name_["linear_attn.in_proj_qkv"] = {
      exactly(2 * keys + values, "linear attention's q, k and v"), hidden};
  by_name_["linear_attn.in_proj_qkvz"] = {
      exactly(2 * (keys + values), "linear attention's q, k, v and z"), hidden};
  by_name_["linear_attn.in_proj_z"] = {output, hidden};
  by_name_["linear_attn.in_proj_a"] = by_name_["linear_attn.in_proj_b"] = {gates, hidden};
  by_name_["linear_attn.A_log"] = by_name_["linear_attn.dt_bias"] = {gates};
  by_name_["linear_attn.out_proj"] = {hidden, output};
}

const ExpectedSizes::Shape* ExpectedSizes::of(const ModulePlace& place) const {
  if (place.region == Region::tower) {
    return nullptr;
  }
  auto found = by_name_.find(place.path);
  if (found == by_name_.end() && place.is_projection() &&
      (place.path.starts_with("mlp.") || place.is_routed_expert())) {
    found = by_name_.find(place.leaf());
  }
  return found == by_name_.end() ? nullptr : &found->second;
}

}  // namespace quantgate
