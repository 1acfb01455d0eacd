#pragma once

#include <optional>

#include "core/check.hpp"
#include "runners/checkpoint/checkpoint.hpp"

namespace quantgate {

struct Inspected {
  Checkpoint checkpoint;
  std::optional<Checkpoint> original;  // the weights before they were quantized
  std::string kv_dtype;                // that it will be served with; empty if not told
};

using CheckpointCheck = CheckOn<Inspected>;

// Every check of `quantgate checkpoint`, in running order.
std::vector<CheckpointCheck> checkpoint_checks();

Settings describe(const Inspected& inspected);

// Each has a file of its own.
CheckpointCheck shards_check();
CheckpointCheck shapes_check();
CheckpointCheck scales_check();
CheckpointCheck ue8m0_check();
CheckpointCheck fused_scales_check();
CheckpointCheck kv_scales_check();
CheckpointCheck rope_check();
CheckpointCheck rel_l2_check();

}  // namespace quantgate
