#pragma once

#include <optional>

#include "core/check.hpp"
#include "runners/checkpoint/stored_model.hpp"

// In running order. checkpoint_kv_scales() is the check checkpoint/kv-scales, in kv_scales.cpp.
// clang-format off
#define QUANTGATE_CHECKPOINT_CHECKS(X) \
  X(checkpoint_shards) \
  X(checkpoint_layers) \
  X(checkpoint_schemes) \
  X(checkpoint_shapes) \
  X(checkpoint_scales) \
  X(checkpoint_values) \
  X(checkpoint_ue8m0) \
  X(checkpoint_fused_scales) \
  X(checkpoint_kv_scales) \
  X(checkpoint_sliding_rope) \
  X(checkpoint_mtp) \
  X(checkpoint_rel_l2)
// clang-format on

namespace quantgate {

struct Inspected {
  const StoredModel& model;
  const StoredModel* original = nullptr;  // the weights before they were quantized
  std::string kv_dtype;                   // that it will be served with; empty if not told
};

using CheckpointCheck = CheckOn<Inspected>;

// Every check of `quantgate checkpoint`, in running order.
std::vector<CheckpointCheck> checkpoint_checks();

Settings describe(const Inspected& inspected);

#define QUANTGATE_DECLARE(name) CheckpointCheck name();
QUANTGATE_CHECKPOINT_CHECKS(QUANTGATE_DECLARE)
#undef QUANTGATE_DECLARE

}  // namespace quantgate
