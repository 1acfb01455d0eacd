#pragma once

#include <array>
#include <string>
#include <string_view>

// All that a check may give as the cause of a failure. Reports show these names and users' files of
// expected failures hold them, so they never change.
namespace quantgate {

struct Cause {
  std::string_view name;
  std::string_view meaning;
};

// Stands for a failure that gives no cause, where it must be told from one that does.
inline constexpr std::string_view unnamed_cause = "unnamed";

inline constexpr auto all_causes = std::to_array<Cause>({
    // Kernels
    {"unwritten", "Part of the output is never written"},
    {"overrun", "It writes outside its output or its slots"},
    {"gain", "Every value is off by one factor"},
    {"element-order", "Packed elements are in another order"},
    {"element-type", "Elements are of another type than declared"},
    {"element-codes", "Some element codes read as other values"},
    {"truncation", "Values are cut toward zero, not rounded"},
    {"no-saturation", "Values past the range are not clamped"},
    {"zero-groups", "A group of zeros does not come out as zeros"},
    {"subnormals", "Subnormal elements or scales are wrong"},
    {"scale-codes", "Some scale codes are stored or read wrongly"},
    {"scale-rounding", "Scales are rounded by a rule that loses more"},
    {"v-scale-swizzle", "V scales are permuted 4x4, token by group"},
    {"scale-tiles", "Scales are stored and read in two tilings"},
    {"scales-shifted", "Most scales have moved by one distance"},
    {"scales-permuted", "Scales are all there, in another order"},
    {"scales-lost", "Some scales are nowhere"},
    {"global-scale-dropped", "A global scale is not applied"},
    {"global-scale-inverted", "A global scale is taken for its reciprocal"},
    {"global-scale-mixed-up", "One part gets another's global scale"},
    {"global-scale-misread", "A global scale is wrong in another way"},
    {"row-order", "A page's rows are in the other order"},
    {"page-layout", "A page's elements and scales lie elsewhere"},
    {"slot-mapping", "Tokens are written to other slots"},
    {"page-table", "It reads other pages than the table names"},
    {"head-mapping", "A query head reads another KV head"},
    {"padding", "Padding reaches the output, or holds NaN"},
    {"causal-mask", "A query sees later tokens, or not its own"},
    {"draft-mask", "Draft tokens see the wrong drafts"},
    {"window", "The sliding window has another size"},
    {"last-page", "Slots after the last key are read"},
    {"keys-dropped", "Some keys are not seen"},
    {"softmax-scale", "The softmax scale is not the one given"},
    {"logit-range", "Very large or small logits go wrong"},
    {"soft-cap", "The soft cap is not applied as given"},
    {"sinks", "Attention sinks are not applied as given"},
    {"accumulation", "Long sums lose precision"},
    {"run-to-run", "The same call gives another result"},
    {"stale-state", "An earlier call changes the result"},
    {"batch", "The rest of the batch changes the result"},
    {"graph-replay", "Right when eager, wrong in a CUDA graph"},
    {"crash", "The adapter's process died"},
    {"hang", "The adapter gave no reply in time"},
    {"malformed-reply", "The adapter's reply breaks the protocol"},
    {"kernel-error", "The kernel reported an error"},
    {"router-choice", "The router picks other experts"},
    {"router-bias", "The router's bias is lost or misused"},
    {"router-weights", "The chosen experts get other weights"},
    {"routed-scale", "The routed experts' factor is wrong"},
    {"gate-up-order", "The gate and up projections are swapped"},
    {"activation", "The experts use another activation"},
    {"shared-expert", "The shared expert is left out or misweighted"},
    {"expert-offset", "An expert is read from another place"},
    {"pool-offset", "Pages far into a large pool are missed"},
    {"latent-rope", "A latent key's RoPE part is left out"},
    {"convolution", "A convolution has other inputs or taps"},
    {"gating", "A recurrent layer's gates are wrong"},
    {"draft-rollback", "A recurrent state keeps the wrong drafts"},

    // Checkpoints
    {"broken-download", "A link in the folder leads nowhere"},
    {"missing-shard", "A shard that is promised is not there"},
    {"missing-tensor", "A tensor that is needed is not there"},
    {"repeated-tensor", "A tensor is in two shards"},
    {"wrong-shape", "A tensor does not fit its scheme or config"},
    {"not-quantized", "The config quantizes a weight that is not"},
    {"undeclared-quantization", "A quantized weight is declared not to be"},
    {"wrong-scheme", "A weight is not in its declared format"},
    {"nan-weight", "A weight is not a finite number"},
    {"zeroed-weights", "Much or all of a matrix is zero"},
    {"absurd-weights", "Weights are far larger than any trained ones"},
    {"wrong-zero-points", "Integer weights are far from centred on zero"},
    {"nan-scale", "A scale is not a finite number"},
    {"negative-scale", "A scale is negative"},
    {"zero-scale", "A scale of 0 covers values that are not"},
    {"absurd-scale", "A scale is far beyond any real tensor's"},
    {"saturated-scale", "Too many scales are at the largest code"},
    {"not-power-of-two", "A UE8M0 scale is no power of two"},
    {"fused-scales-differ", "Fused projections differ in global scale"},
    {"fused-formats-differ", "Fused weights differ in format"},
    {"no-kv-scales", "An attention layer has no K or V scale"},
    {"sliding-rope", "Sliding-window layers lack rope settings"},
    {"weights-differ", "A matrix is too far from its original"},

    // Drift
    {"page-edge", "Drift follows the slot in a page"},
    {"length-step", "Drift jumps at some length"},
    {"decode-path", "It drifts in decode and not in prefill"},
    {"stored-values-or-decode", "The same, where prefill may skip the cache"},
    {"lost-recall", "Known answers lose their probability"},
    {"under-load", "Drift is worst beside other requests"},
    {"prefix-cache", "Drift is worst after a cached prefix"},
    {"stored-values", "The cache's values are wrong throughout"},

    // The reference model, which also gives many of the above
    {"k-scale", "Cached keys are off by one factor"},
    {"v-scale", "Cached values are off by one factor"},
    {"rope", "RoPE has another base, or other positions"},
    {"saturation", "The cache's largest values are clamped"},
    {"recurrent-state", "A recurrent layer loses its state"},
    {"unfit-scales", "The checkpoint's scales waste the range"},

    // Replies
    {"stop-in-mid-reasoning", "The model stops before it answers"},
    {"empty-output", "The model writes nothing"},
    {"malformed-tool-call", "A tool call has no name, or broken JSON"},
    {"repeated-tool-call", "The same tool call is made a fourth time"},
    {"interspersed-cycle", "Sentences keep coming back among new ones"},
    {"near-verbatim-cycle", "The text ends in sentences used before"},
    {"verbatim-cycle", "One passage is repeated exactly"},
    {"leaked-system-prompt", "The answer recites the system prompt"},
    {"leaked-special-token", "A tokenizer's control token is in the text"},
    {"undecoded-tokens", "The text is not detokenized"},
    {"broken-characters", "Characters have lost bytes, and are U+FFFD"},
    {"stray-tokens", "Tokens stand where they have no business"},
    {"broken-schema", "Structured output does not fit its schema"},
    {"invalid-tool-arguments", "A tool call does not fit the tool's schema"},
    {"ignored-stop", "The answer holds a stop string"},
    {"nan-logprobs", "A logprob is not a number"},
    {"wrong-answer", "It misses the code, or miscopies the text"},
    {"preemption", "Replies change when the KV cache is full"},
    {"garbage", "Mixed scripts, broken bytes or word salad"},
    {"token-flood", "A unit of up to 8 bytes keeps coming"},

    {unnamed_cause, "A failure for which the check names no cause"},
});

// "v-scale-swizzle"_cause. A name that is not on the list does not compile.
consteval std::string_view operator""_cause(const char* name, size_t size) {
  size_t index = 0;
  while (all_causes.at(index).name != std::string_view(name, size)) {
    ++index;
  }
  return {name, size};
}

// "token-flood", of that or "token_flood".
std::string cause_spelling(std::string_view name);

}  // namespace quantgate
