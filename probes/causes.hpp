#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/record.hpp"

// The mechanisms that probes can name. A failing check gives one as `evidence.cause`, or none if it
// sees only a symptom. Users' files of expected failures refer to these, so they never change.
namespace quantgate::cause {

using Name = std::string_view;

inline constexpr Name unknown;
inline constexpr Name unwritten = "unwritten";
inline constexpr Name overrun = "overrun";
inline constexpr Name gain = "gain";

inline constexpr Name element_order = "element-order";
inline constexpr Name element_type = "element-type";
inline constexpr Name element_codes = "element-codes";
inline constexpr Name truncation = "truncation";
inline constexpr Name no_saturation = "no-saturation";
inline constexpr Name zero_groups = "zero-groups";
inline constexpr Name subnormals = "subnormals";

inline constexpr Name scale_codes = "scale-codes";
inline constexpr Name scale_rounding = "scale-rounding";
inline constexpr Name v_scale_swizzle = "v-scale-swizzle";
inline constexpr Name scale_tiles = "scale-tiles";
inline constexpr Name scales_shifted = "scales-shifted";
inline constexpr Name scales_permuted = "scales-permuted";
inline constexpr Name scales_lost = "scales-lost";

inline constexpr Name global_scale_dropped = "global-scale-dropped";
inline constexpr Name global_scale_inverted = "global-scale-inverted";
inline constexpr Name global_scale_mixed_up = "global-scale-mixed-up";
inline constexpr Name global_scale_misread = "global-scale-misread";

inline constexpr Name row_order = "row-order";
inline constexpr Name slot_mapping = "slot-mapping";
inline constexpr Name page_table = "page-table";
inline constexpr Name head_mapping = "head-mapping";
inline constexpr Name padding = "padding";

inline constexpr Name causal_mask = "causal-mask";
inline constexpr Name draft_mask = "draft-mask";
inline constexpr Name window = "window";
inline constexpr Name last_page = "last-page";
inline constexpr Name keys_dropped = "keys-dropped";
inline constexpr Name softmax_scale = "softmax-scale";
inline constexpr Name logit_range = "logit-range";
inline constexpr Name soft_cap = "soft-cap";
inline constexpr Name sinks = "sinks";

inline constexpr Name accumulation = "accumulation";
inline constexpr Name run_to_run = "run-to-run";
inline constexpr Name stale_state = "stale-state";
inline constexpr Name batch = "batch";
inline constexpr Name graph_replay = "graph-replay";

inline constexpr Name crash = "crash";
inline constexpr Name hang = "hang";
inline constexpr Name malformed_reply = "malformed-reply";
inline constexpr Name kernel_error = "kernel-error";

inline constexpr Name router_choice = "router-choice";
inline constexpr Name router_bias = "router-bias";
inline constexpr Name router_weights = "router-weights";
inline constexpr Name routed_scale = "routed-scale";
inline constexpr Name gate_up_order = "gate-up-order";
inline constexpr Name activation = "activation";
inline constexpr Name shared_expert = "shared-expert";
inline constexpr Name expert_offset = "expert-offset";

inline constexpr Name missing_shard = "missing-shard";
inline constexpr Name missing_tensor = "missing-tensor";
inline constexpr Name repeated_tensor = "repeated-tensor";
inline constexpr Name wrong_shape = "wrong-shape";
inline constexpr Name nan_scale = "nan-scale";
inline constexpr Name negative_scale = "negative-scale";
inline constexpr Name zero_scale = "zero-scale";
inline constexpr Name absurd_scale = "absurd-scale";
inline constexpr Name saturated_scale = "saturated-scale";
inline constexpr Name not_power_of_two = "not-power-of-two";
inline constexpr Name fused_scales_differ = "fused-scales-differ";
inline constexpr Name no_kv_scales = "no-kv-scales";
inline constexpr Name sliding_rope = "sliding-rope";
inline constexpr Name weights_differ = "weights-differ";

}  // namespace quantgate::cause

namespace quantgate {

struct Finding {
  Finding(cause::Name name, std::string words) : cause(name), text(std::move(words)) {}

  std::string cause;
  std::string text;
};

// For an observation that had to name its own cause. Null if there is none.
inline Json to_json(const std::optional<Finding>& finding) {
  return finding ? Json::Object{{"cause", finding->cause}, {"text", finding->text}} : Json();
}

// Makes a judgement a failure, with the finding as its summary.
inline Judgement failed(const Finding& finding, Judgement judgement = {}) {
  judgement.verdict = Verdict::fail;
  judgement.summary = finding.text;
  if (!finding.cause.empty()) {
    judgement.evidence["cause"] = finding.cause;
  }
  return judgement;
}

}  // namespace quantgate
