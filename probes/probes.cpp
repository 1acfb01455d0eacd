#include "probes/probes.hpp"

#include <array>

#include "probes/common/failure_alone.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

// What a probe needs of a format.
enum class Needs { nothing, group_scales, global_scales };

struct Format {
  BlockFormat block;  // for its name, and for whether it has scales
  bool global_scales;
  bool in_caches;
  bool in_weights;
  bool in_quantizers = false;

  bool has(Needs needs) const {
    return needs == Needs::nothing ||
           (needs == Needs::group_scales ? block.has_scales() : global_scales);
  }
};

constexpr std::array<Format, 10> formats = {{
    {ggml_nvfp4, true, true, true, true},
    {ggml_mxfp4, false, true, true, true},
    {mxfp8, false, false, true, true},
    {plain_fp8, true, true, true, true},
    {plain_fp8_e5m2, true, true, false},
    {fp8_block, true, false, true, true},
    {ggml_q8_0, false, true, true},
    {ggml_q4_0, false, true, true},
    {plain_f16, false, true, true},
    {plain_bf16, false, true, true},
}};

struct Entry {
  std::function<Probe(const BlockFormat&, Depth)> make;
  Needs needs = Needs::nothing;
};

Entry entry(std::string_view operation, const ProbeKind& kind, Needs needs = Needs::nothing) {
  return {[=](const BlockFormat& format, Depth depth) {
            return make_probe(kind, operation, format.name, depth);
          },
          needs};
}

// Within an operation, each probe relies on as little as it can of what later ones test. So the
// first cause that a run names is the nearest to the root.
std::vector<Entry> cache_probes() {
  return {
      entry("kv-write", writer_codes()),
      entry("kv-write", writer_global_scale(), Needs::global_scales),
      {scale_map_probe, Needs::group_scales},
      entry("kv-write", writer_slots()),
      {[](const BlockFormat& format, Depth) { return scale_sweep_probe(format); },
       Needs::group_scales},
      {[](const BlockFormat& format, Depth) { return rel_l2_probe(format); }},
      entry("kv-write", writer_shapes()),
      entry("kv-write", writer_repeat()),
      entry("attention", attention_output()),
      entry("attention", attention_softmax_scale()),
      entry("attention", attention_codes()),
      entry("attention", attention_global_scale(), Needs::global_scales),
      entry("attention", attention_heads()),
      entry("attention", attention_mask()),
      entry("attention", attention_padding()),
      entry("attention", attention_scale_map(), Needs::group_scales),
      entry("attention", attention_soft_cap()),
      entry("attention", attention_sinks()),
      entry("attention", attention_range()),
      entry("attention", attention_accumulation()),
      entry("attention", attention_repeat()),
      entry("attention", attention_accuracy()),
      entry("attention", attention_graph()),
      entry("kv-pair", pair_scale_map(), Needs::group_scales),
      entry("kv-pair", pair_accuracy()),
  };
}

std::vector<Entry> quantizer_probes() {
  return {
      entry("quantize", quantizer_codes()),
      entry("quantize", quantizer_global_scale(), Needs::global_scales),
      entry("quantize", quantizer_scale_map(), Needs::group_scales),
      entry("quantize", quantizer_accuracy()),
  };
}

std::vector<Entry> weight_probes() {
  return {
      entry("gemm", gemm_codes()),
      entry("gemm", gemm_global_scale(), Needs::global_scales),
      entry("gemm", gemm_scale_map(), Needs::group_scales),
      entry("gemm", gemm_accumulation()),
      entry("gemm", gemm_repeat()),
      entry("gemm", gemm_accuracy()),
      entry("moe", moe_routing()),
      entry("moe", moe_activation()),
      entry("moe", moe_accuracy()),
      entry("moe", moe_experts()),
      entry("moe", moe_repeat()),
  };
}

}  // namespace

std::vector<Probe> all_probes(Depth depth) {
  std::vector<Probe> probes;
  const auto add = [&](const std::vector<Entry>& entries, bool Format::*applies) {
    for (const Format& format : formats) {
      for (const Entry& one : entries) {
        if (format.*applies && format.has(one.needs)) {
          probes.push_back(told_of_failure_alone(one.make(format.block, depth)));
        }
      }
    }
  };
  add(cache_probes(), &Format::in_caches);
  add(quantizer_probes(), &Format::in_quantizers);
  add(weight_probes(), &Format::in_weights);
  return probes;
}

}  // namespace quantgate
