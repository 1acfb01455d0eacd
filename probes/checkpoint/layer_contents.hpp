#pragma once

#include <map>
#include <set>

#include "runners/checkpoint/stored_model.hpp"

namespace quantgate {

// Which weights one decoder layer holds, by their canonical paths.
struct LayerContents {
  std::set<std::string, std::less<>> paths;
  std::map<std::string, std::set<size_t>> experts;  // by path, of those that are stored one by one
  std::map<std::string, size_t> stacked_experts;

  bool has_experts() const { return !experts.empty() || !stacked_experts.empty(); }
  bool has_under(std::string_view prefix) const;
  bool has_any(std::initializer_list<std::string_view> words) const;
};

struct ModelContents {
  explicit ModelContents(const StoredModel& model);

  std::map<size_t, LayerContents> layers;        // those past the config's last too
  std::map<size_t, LayerContents> draft_layers;  // under names of their own
  bool has_embeddings = false;
  bool has_head = false;
  bool has_last_norm = false;
};

}  // namespace quantgate
