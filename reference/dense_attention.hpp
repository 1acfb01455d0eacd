#pragma once

#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "reference/precision.hpp"
#include "reference/visibility.hpp"

namespace quantgate {

// Attention over one sequence. Query head h reads KV head h / (q_heads / kv_heads).
struct DenseAttention {
  size_t q_heads;
  size_t kv_heads;
  size_t head_size;
  Visibility visibility;
  std::span<const float> q;  // [queries, q_heads, head_size]
  std::span<const float> k;  // [keys, kv_heads, head_size], finite
  std::span<const float> v;
  double scale = 1;
  double soft_cap = 0;           // c: logits become c tanh(logit / c); 0 is off
  std::span<const float> sinks;  // none, or for each query head a logit that has no value

  // Throws std::invalid_argument if the sizes disagree.
  void validate() const;
};

// The output, shaped as q; zeros for a query that sees nothing. In BF16, the scaled query, K, V,
// the softmax's numerators and the output are rounded. It needs no memory that grows with the
// length.
std::vector<double> attend(const DenseAttention& call, Precision precision,
                           size_t threads = available_threads());

// The same in plain loops: the definition, which attend() is tested against.
std::vector<double> attend_plainly(const DenseAttention& call, Precision precision);

}  // namespace quantgate
