#pragma once

#include "probes/common/trials.hpp"

// Every probe, in running order. kv_write_scale_map() is the check kv-write/FORMAT/scale-map, and
// is in kv_write/scale_map.cpp. Each relies on as little as it can of what later ones test, so the
// first cause that a run names is the nearest to the root.
// clang-format off
#define QUANTGATE_PROBES(X) \
  X(kv_write_codes) \
  X(kv_write_global_scale) \
  X(kv_write_scale_map) \
  X(kv_write_slots) \
  X(kv_write_scale_sweep) \
  X(kv_write_rel_l2) \
  X(kv_write_shapes) \
  X(kv_write_repeat) \
  X(attention_output) \
  X(attention_softmax_scale) \
  X(attention_codes) \
  X(attention_global_scale) \
  X(attention_heads) \
  X(attention_mask) \
  X(attention_padding) \
  X(attention_scale_map) \
  X(attention_soft_cap) \
  X(attention_sinks) \
  X(attention_range) \
  X(attention_accumulation) \
  X(attention_repeat) \
  X(attention_accuracy) \
  X(attention_graph) \
  X(kv_pair_scale_map) \
  X(kv_pair_accuracy) \
  X(mla_accuracy) \
  X(delta_accuracy) \
  X(delta_state) \
  X(quantize_codes) \
  X(quantize_global_scale) \
  X(quantize_scale_map) \
  X(quantize_accuracy) \
  X(gemm_codes) \
  X(gemm_global_scale) \
  X(gemm_scale_map) \
  X(gemm_accumulation) \
  X(gemm_repeat) \
  X(gemm_accuracy) \
  X(grouped_gemm_accuracy) \
  X(moe_routing) \
  X(moe_activation) \
  X(moe_accuracy) \
  X(moe_experts) \
  X(moe_repeat)
// clang-format on

namespace quantgate {

#define QUANTGATE_DECLARE(name) ProbeKind name();
QUANTGATE_PROBES(QUANTGATE_DECLARE)
#undef QUANTGATE_DECLARE

}  // namespace quantgate
