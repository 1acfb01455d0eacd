#pragma once

#include <array>
#include <map>
#include <set>

#include "runners/checkpoint/stored_model.hpp"

namespace quantgate {

// The sizes that a model's config gives its weights. Architectures bend every rule, so a size is
// wrong only if no reading of the config gives it.
class ExpectedSizes {
 public:
  explicit ExpectedSizes(const ModelConfig& config);

  // The sizes that an axis may have, and the keys that they come from. None means any.
  struct Allowed {
    std::set<size_t> sizes;
    std::string source;
    bool or_more = false;
  };
  using Shape = std::array<Allowed, 2>;  // rows and columns

  // Null if the config does not tell.
  const Shape* of(const ModulePlace& place) const;

 private:
  void add_feed_forward(const ModelConfig& config, const Allowed& hidden);
  void add_attention(const ModelConfig& config, const Allowed& hidden);
  void add_latent_attention(const ModelConfig& config, const Allowed& hidden);
  void add_gated_delta(const ModelConfig& config, const Allowed& hidden);

  std::map<std::string, Shape, std::less<>> by_name_;  // its path in a layer, or an MLP's leaf
};

}  // namespace quantgate
