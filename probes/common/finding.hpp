#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/causes.hpp"
#include "core/record.hpp"

// The mechanisms that probes can name. A failing check gives one as `evidence.cause`, or none if it
// sees only a symptom. core/causes.hpp has what each means.
namespace quantgate::cause {

using Name = std::string_view;

inline constexpr Name unknown;
inline constexpr Name unwritten = listed_cause("unwritten");
inline constexpr Name overrun = listed_cause("overrun");
inline constexpr Name gain = listed_cause("gain");

inline constexpr Name element_order = listed_cause("element-order");
inline constexpr Name element_type = listed_cause("element-type");
inline constexpr Name element_codes = listed_cause("element-codes");
inline constexpr Name truncation = listed_cause("truncation");
inline constexpr Name no_saturation = listed_cause("no-saturation");
inline constexpr Name zero_groups = listed_cause("zero-groups");
inline constexpr Name subnormals = listed_cause("subnormals");

inline constexpr Name scale_codes = listed_cause("scale-codes");
inline constexpr Name scale_rounding = listed_cause("scale-rounding");
inline constexpr Name v_scale_swizzle = listed_cause("v-scale-swizzle");
inline constexpr Name scale_tiles = listed_cause("scale-tiles");
inline constexpr Name scales_shifted = listed_cause("scales-shifted");
inline constexpr Name scales_permuted = listed_cause("scales-permuted");
inline constexpr Name scales_lost = listed_cause("scales-lost");

inline constexpr Name global_scale_dropped = listed_cause("global-scale-dropped");
inline constexpr Name global_scale_inverted = listed_cause("global-scale-inverted");
inline constexpr Name global_scale_mixed_up = listed_cause("global-scale-mixed-up");
inline constexpr Name global_scale_misread = listed_cause("global-scale-misread");

inline constexpr Name row_order = listed_cause("row-order");
inline constexpr Name slot_mapping = listed_cause("slot-mapping");
inline constexpr Name page_table = listed_cause("page-table");
inline constexpr Name head_mapping = listed_cause("head-mapping");
inline constexpr Name padding = listed_cause("padding");

inline constexpr Name causal_mask = listed_cause("causal-mask");
inline constexpr Name draft_mask = listed_cause("draft-mask");
inline constexpr Name window = listed_cause("window");
inline constexpr Name last_page = listed_cause("last-page");
inline constexpr Name keys_dropped = listed_cause("keys-dropped");
inline constexpr Name softmax_scale = listed_cause("softmax-scale");
inline constexpr Name logit_range = listed_cause("logit-range");
inline constexpr Name soft_cap = listed_cause("soft-cap");
inline constexpr Name sinks = listed_cause("sinks");

inline constexpr Name accumulation = listed_cause("accumulation");
inline constexpr Name run_to_run = listed_cause("run-to-run");
inline constexpr Name stale_state = listed_cause("stale-state");
inline constexpr Name batch = listed_cause("batch");
inline constexpr Name graph_replay = listed_cause("graph-replay");

inline constexpr Name crash = listed_cause("crash");
inline constexpr Name hang = listed_cause("hang");
inline constexpr Name malformed_reply = listed_cause("malformed-reply");
inline constexpr Name kernel_error = listed_cause("kernel-error");

inline constexpr Name router_choice = listed_cause("router-choice");
inline constexpr Name router_bias = listed_cause("router-bias");
inline constexpr Name router_weights = listed_cause("router-weights");
inline constexpr Name routed_scale = listed_cause("routed-scale");
inline constexpr Name gate_up_order = listed_cause("gate-up-order");
inline constexpr Name activation = listed_cause("activation");
inline constexpr Name shared_expert = listed_cause("shared-expert");
inline constexpr Name expert_offset = listed_cause("expert-offset");

inline constexpr Name missing_shard = listed_cause("missing-shard");
inline constexpr Name missing_tensor = listed_cause("missing-tensor");
inline constexpr Name repeated_tensor = listed_cause("repeated-tensor");
inline constexpr Name wrong_shape = listed_cause("wrong-shape");
inline constexpr Name nan_scale = listed_cause("nan-scale");
inline constexpr Name negative_scale = listed_cause("negative-scale");
inline constexpr Name zero_scale = listed_cause("zero-scale");
inline constexpr Name absurd_scale = listed_cause("absurd-scale");
inline constexpr Name saturated_scale = listed_cause("saturated-scale");
inline constexpr Name not_power_of_two = listed_cause("not-power-of-two");
inline constexpr Name fused_scales_differ = listed_cause("fused-scales-differ");
inline constexpr Name no_kv_scales = listed_cause("no-kv-scales");
inline constexpr Name sliding_rope = listed_cause("sliding-rope");
inline constexpr Name weights_differ = listed_cause("weights-differ");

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
