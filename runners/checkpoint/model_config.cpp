#include "runners/checkpoint/model_config.hpp"

#include <algorithm>

#include "runners/checkpoint/module_name.hpp"

namespace quantgate {
namespace {

Json text_config_of(const Json& config) {
  for (const Json& nested : {config["text_config"], config["llm_config"], config["language_config"],
                             config["thinker_config"]["text_config"]}) {
    if (nested.is_object()) {
      return nested;
    }
  }
  return config;
}

}  // namespace

size_t size_in(const Json& json) {
  const int64_t value = json.if_integer().value_or(0);
  return value > 0 && value < INT32_MAX ? value : 0;
}

Json::Object members_or_none(const Json& json) {
  return json.is_object() ? json.members() : Json::Object();
}

ModelConfig::ModelConfig(const Json& config)
    : whole(config),
      text(text_config_of(config)),
      model_type(text["model_type"].text_or(config["model_type"].text_or(""))),
      hidden_size(size({"hidden_size"})),
      layers(size({"num_hidden_layers"})),
      experts(size({"num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts"})) {
  if (layers == 0) {
    layers = text["layers_block_type"].items_or_none().size();
  }
  if (config["is_encoder_decoder"] == Json(true)) {
    layers = 0;  // it counts the encoder's
  }
}

size_t ModelConfig::size(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (const size_t found = size_in(text[key]); found > 0) {
      return found;
    }
  }
  return 0;
}

std::string ModelConfig::draft_key() const {
  for (const char* key : {"mtp_num_hidden_layers", "num_nextn_predict_layers", "num_mtp_modules"}) {
    if (size({key}) > 0) {
      return key;
    }
  }
  return "";
}

bool ModelConfig::may_tie_embeddings() const {
  const Json outer = whole["tie_word_embeddings"];
  const Json inner = text["tie_word_embeddings"];
  return outer == Json(true) || inner == Json(true) || (outer.is_null() && inner.is_null());
}

bool ModelConfig::layers_differ() const {
  return !text["block_configs"].is_null() || !text["per_layer_config"].is_null() ||
         size({"num_kv_shared_layers", "draft_vocab_size"}) > 0 ||
         text["attention_k_eq_v"] == Json(true) || text["use_cla"] == Json(true) ||
         text["num_key_value_heads"].is_array() || text["intermediate_size"].is_array();
}

std::vector<size_t> ModelConfig::qkv_rows() const {
  // A key such as v_head_dim or num_global_key_value_heads means that layers differ.
  const bool heads_differ = std::ranges::any_of(members_or_none(text), [](const auto& member) {
    const std::string& key = member.first;
    const bool plain = is_one_of(key, {"head_dim", "num_attention_heads", "num_key_value_heads"}) ||
                       key.starts_with("linear_") || key.starts_with("mamba_");
    return contains_any(key, {"head_dim", "_heads", "kv_channels"}) && !member.second.is_null() &&
           (!plain || member.second.is_array());
  });
  const size_t heads = size({"num_attention_heads"});
  size_t head = size({"head_dim"});
  // Gemma's configs leave out a head_dim that is their class's default.
  if (heads == 0 || heads_differ || (head == 0 && model_type.starts_with("gemma"))) {
    return {};
  }
  head = head == 0 ? hidden_size / heads : head;
  const size_t keys = size({"num_key_value_heads", "num_attention_heads"}) * head;
  return head == 0 ? std::vector<size_t>() : std::vector{heads * head, keys, keys};
}

}  // namespace quantgate
