#pragma once

#include <optional>
#include <string>

#include "reference/delta_rule.hpp"
#include "runners/checkpoint/model_config.hpp"

namespace quantgate {

struct LatentShape {
  size_t heads;
  size_t rank;
  size_t rope_size;
};

// The sizes at which a user's kernels serve. One that the model lacks is 0.
struct ModelShapes {
  // The page and the drafts are taken from an engine's flags. Throws UsageError for a config that
  // tells no sizes, or some that no probe could hold.
  ModelShapes(const ModelConfig& config, const std::string& engine_args);

  size_t q_heads;
  size_t kv_heads;
  size_t head_size;
  size_t page_size;
  size_t step_tokens;  // of a speculative step: the drafts, and one more
  size_t hidden;
  size_t inner;  // of an expert, if it has any
  size_t experts;
  size_t top_k;
  bool has_a_window;
  bool has_a_soft_cap;
  std::optional<DeltaShape> delta;
  std::optional<LatentShape> latent;
};

}  // namespace quantgate
