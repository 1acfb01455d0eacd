#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

// 0 unless it is a size that a model could have.
size_t size_in(const Json& json);

Json::Object members_or_none(const Json& json);

// What config.json says of the language model, under whichever key its architecture uses.
struct ModelConfig {
  explicit ModelConfig(const Json& config);

  Json whole;
  Json text;  // text_config, where there is one
  std::string model_type;
  size_t hidden_size;  // 0 where the config does not say, like the rest
  size_t layers;
  size_t experts;  // routed ones, in a layer

  // Of the first of these keys that has one.
  size_t size(std::initializer_list<std::string_view> keys) const;

  // The key that promises MTP layers; empty if none does.
  std::string draft_key() const;

  // Unless it says that the head has weights of its own.
  bool may_tie_embeddings() const;

  // Layers of one kind need not hold the same tensors, or have the same sizes.
  bool layers_differ() const;

  // The rows of q_proj, k_proj and v_proj; none unless every layer's heads are plainly alike.
  std::vector<size_t> qkv_rows() const;
};

}  // namespace quantgate
