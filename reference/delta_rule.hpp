#pragma once

#include <span>
#include <vector>

#include "reference/precision.hpp"

// The recurrent layer of Qwen3-Next and Qwen3.5: a short causal convolution, and then the gated
// delta rule.
namespace quantgate {

struct DeltaShape {
  size_t key_heads;
  size_t value_heads;  // value head h takes key head h / (value_heads / key_heads)
  size_t key_size;
  size_t value_size;
  size_t taps = 4;

  size_t key_values() const { return key_heads * key_size; }
  size_t output_values() const { return value_heads * value_size; }
  size_t channels() const { return 2 * key_values() + output_values(); }  // q, k and then v
};

struct DeltaWeights {
  DeltaShape shape;
  std::vector<float> filters;  // [channels, taps], the oldest token's tap first
  std::vector<float> a_log;    // by value head, like dt_bias
  std::vector<float> dt_bias;
};

// One token's input: x by channel, and a and b by value head.
struct DeltaToken {
  std::span<const float> x;
  std::span<const float> a;
  std::span<const float> b;
};

// What one sequence carries from token to token.
struct DeltaState {
  explicit DeltaState(const DeltaShape& shape);

  // With q, k and v = silu(convolution of x), and q and k of length 1:
  //   S *= exp(-exp(a_log) softplus(a + dt_bias))
  //   S += sigmoid(b) (v - S k) k^T
  //   output = S q / sqrt(key_size)
  // In BF16, q, k, v, the update and the output are rounded, and so is S after each token.
  std::vector<double> take(const DeltaWeights& weights, const DeltaToken& token,
                           Precision precision);

  std::vector<float> window;   // [taps - 1, channels]: the last inputs
  std::vector<double> memory;  // S, as [value_heads, value_size, key_size]
};

// A sequence's tokens in one step of an engine.
struct DeltaChunk {
  size_t slot;  // where its state is kept
  size_t tokens;
  size_t kept;  // of drafts, those that were accepted; the state forgets the rest

  // False for a new sequence, whose slot holds an earlier one's.
  bool has_window = true;
  bool has_memory = true;
};

struct DeltaStep {
  enum class Kind { prefill, decode, drafts };

  Kind kind;
  std::vector<DeltaChunk> chunks;
};

// Several steps are one call, so that a kernel may keep its states as it likes.
struct DeltaRule {
  DeltaWeights weights;
  std::vector<DeltaStep> steps;
  std::vector<float> x;  // a row for each token of each chunk of each step, like a and b
  std::vector<float> a;
  std::vector<float> b;

  size_t tokens() const;
  size_t slots() const;
  DeltaToken token(size_t row) const;

  // Throws std::invalid_argument if the sizes disagree.
  void validate() const;
};

// [tokens, value_heads, value_size]
std::vector<double> reference_output(const DeltaRule& call, Precision precision);

}  // namespace quantgate
