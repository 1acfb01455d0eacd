#include "reports/remedies.hpp"

#include <algorithm>

namespace quantgate {

const std::vector<Remedy>& all_remedies() {
  static const std::vector<Remedy> remedies = {
      {.title = "Two kernels disagree on a layout",
       .causes = {"v-scale-swizzle", "scale-tiles", "scales-shifted", "scales-permuted",
                  "scales-lost", "page-layout", "row-order", "element-order"},
       .confirm = "`quantgate probe --only '*/scale-map'` draws where each scale went.",
       .fix = "Choose another attention or GEMM backend, or an FP8 cache. Report it with your GPU, "
              "on which the layout depends."},
      {.title = "A factor is wrong",
       .causes = {"gain", "global-scale-dropped", "global-scale-inverted", "global-scale-mixed-up",
                  "global-scale-misread", "k-scale", "v-scale", "softmax-scale"},
       .confirm = "`quantgate checkpoint` tests the stored scales, and `quantgate probe --model` "
                  "the layers that apply them.",
       .fix = "If the files are right, choose another backend for that layer, or another version "
              "of the engine."},
      {.title = "Numbers are rounded or summed wrongly",
       .causes = {"element-type", "element-codes", "truncation", "no-saturation", "saturation",
                  "zero-groups", "subnormals", "scale-codes", "scale-rounding", "accumulation",
                  "logit-range"},
       .confirm = "Probe that format's kernels, which shows the values or lengths that go wrong.",
       .fix = "Choose another format or kernel. If your model never meets those values, list it in "
              "`--expect-failures`."},
      {.title = "A kernel reads or writes the wrong place",
       .causes = {"unwritten", "overrun", "padding", "slot-mapping", "page-table", "head-mapping",
                  "last-page", "page-edge", "pool-offset", "expert-offset"},
       .confirm =
           "Run it again with another page size, or with `quantgate probe --model` at your shapes.",
       .fix = "Choose another backend. Another page size may only move the fault."},
      {.title = "Attention sees the wrong keys",
       .causes = {"causal-mask", "window", "keys-dropped", "soft-cap", "sinks", "latent-rope"},
       .confirm = "`quantgate probe --model` with your flags; `--only '*/mask'` draws a lone "
                  "kernel's mask.",
       .fix = "Choose an attention backend that has this feature for your cache's format."},
      {.title = "Speculative decoding",
       .causes = {"draft-mask", "draft-rollback"},
       .confirm = "It goes away with speculation off.",
       .fix = "Serve without speculation, or with another attention backend."},
      {.title = "CUDA graphs",
       .causes = {"graph-replay"},
       .confirm = "It goes away with vLLM's `--enforce-eager` or SGLang's `--disable-cuda-graph`.",
       .fix = "Try piecewise graphs first, which keep attention out of the graph."},
      {.title = "Other requests change the result",
       .causes = {"run-to-run", "stale-state", "batch", "under-load"},
       .confirm = "It goes away with one request at a time, or on a fresh server.",
       .fix = "Turn off graphs, speculation and chunked prefill in turn; a gate's matrix names the "
              "one."},
      {.title = "The cache is reused or evicted wrongly",
       .causes = {"prefix-cache", "preemption"},
       .confirm = "It goes away with prefix caching off, or with a cache that never fills.",
       .fix = "Turn prefix caching off, or allow fewer sequences at once."},
      {.title = "A kernel gives no result",
       .causes = {"crash", "hang", "malformed-reply", "kernel-error"},
       .confirm = "Run the report's `replay:` command, and read the adapter's stderr.",
       .fix = "For a hang, first raise `--timeout`. Otherwise choose another kernel, and report "
              "the saved call."},
      {.title = "The MoE layer differs from the model's",
       .causes = {"router-choice", "router-bias", "router-weights", "routed-scale", "gate-up-order",
                  "activation", "shared-expert"},
       .confirm = "`quantgate probe --model` names the MoE kernel that your flags choose.",
       .fix = "Choose another MoE backend."},
      {.title = "A recurrent layer",
       .causes = {"convolution", "gating", "recurrent-state"},
       .confirm =
           "`quantgate probe --model` tells which of prefill, chunks, decode and drafts is wrong.",
       .fix = "Turn off that path: prefix caching, chunked prefill or speculation."},
      {.title = "Long contexts",
       .causes = {"rope", "length-step", "lost-recall"},
       .confirm = "Compare the server's RoPE and context overrides with the model's config.",
       .fix = "Drop the override, or serve a context under the length that fails.",
       .is_a_symptom = true},
      {.title = "The cache or the decode path is wrong",
       .causes = {"decode-path", "stored-values-or-decode", "stored-values"},
       .confirm = "`--reference` may name the mechanism. Try a 16-bit cache, and no graphs or "
                  "speculation.",
       .fix = "Go back to the last cache format or attention backend that passed.",
       .is_a_symptom = true},
      {.title = "The download is incomplete",
       .causes = {"broken-download", "missing-shard", "missing-tensor", "repeated-tensor"},
       .confirm = "Compare the folder with the publisher's list of files.",
       .fix =
           "Download it again, into an empty folder. If it fails again, the export is at fault."},
      {.title = "The config and the tensors disagree",
       .causes = {"wrong-shape", "not-quantized", "undeclared-quantization", "wrong-scheme",
                  "not-power-of-two", "sliding-rope"},
       .confirm = "Read that tensor's entry, or the rope settings, in `config.json`.",
       .fix = "Restore the config that came with these weights, or export them again."},
      {.title = "Weights or scales are damaged",
       .causes = {"nan-weight", "zeroed-weights", "absurd-weights", "wrong-zero-points",
                  "nan-scale", "negative-scale", "zero-scale", "absurd-scale", "saturated-scale",
                  "weights-differ"},
       .confirm = "`quantgate checkpoint --against` the original lists the matrices that are off.",
       .fix = "Download it again. If that changes nothing, quantize it again, with calibration "
              "data that reaches every expert."},
      {.title = "Fused projections do not match",
       .causes = {"fused-scales-differ", "fused-formats-differ"},
       .confirm = "Read the global scales or formats of the tensors that the report names.",
       .fix = "Quantize them together, or leave them all unquantized."},
      {.title = "The checkpoint's scales do not suit the cache",
       .causes = {"no-kv-scales", "unfit-scales"},
       .confirm = "Run `quantgate audit --reference` with that cache, and with a 16-bit one.",
       .fix = "Calibrate the scales, or serve a 16-bit cache."},
      {.title = "The model loops",
       .causes = {"verbatim-cycle", "near-verbatim-cycle", "interspersed-cycle",
                  "repeated-tool-call"},
       .confirm = "`--reference` tells a faulty server from a model that loops by itself.",
       .fix = "If the server is right, use the sampler on the model's card: greedy decoding loops "
              "more.",
       .is_a_symptom = true},
      {.title = "The model writes nonsense",
       .causes = {"garbage", "token-flood", "stray-tokens", "nan-logprobs", "wrong-answer"},
       .confirm =
           "Run `quantgate checkpoint`, and then `--reference` or `quantgate probe --model`.",
       .fix = "Try a 16-bit cache, no graphs and no speculation, in turn.",
       .is_a_symptom = true},
      {.title = "The tokenizer or the chat template",
       .causes = {"undecoded-tokens", "broken-characters", "leaked-special-token",
                  "leaked-system-prompt", "empty-output", "stop-in-mid-reasoning"},
       .confirm = "It stays with a 16-bit cache and no speculation.",
       .fix =
           "Use the original model's tokenizer files, template, stop tokens and reasoning parser."},
      {.title = "The API's promise is broken",
       .causes = {"malformed-tool-call", "invalid-tool-arguments", "broken-schema", "ignored-stop"},
       .confirm =
           "The bug report's script replays it. The summary names the features that it needs.",
       .fix = "Use the model's own tool parser or another grammar backend, or avoid that pair of "
              "features."},
      {.title = "No cause is named",
       .causes = {"unnamed"},
       .confirm =
           "Run the report's `rerun:` command, and mend any failure with a named cause first.",
       .fix = "Change one setting at a time; a gate's matrix does that.",
       .is_a_symptom = true},
  };
  return remedies;
}

const Remedy& remedy_for(std::string_view cause) {
  const auto found = std::ranges::find_if(all_remedies(), [&](const Remedy& remedy) {
    return std::ranges::count(remedy.causes, cause) > 0;
  });
  return found == all_remedies().end() ? all_remedies().back() : *found;
}

}  // namespace quantgate
