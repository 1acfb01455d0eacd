#pragma once

#include <span>
#include <vector>

#include "reference/attention.hpp"

// Multi-head latent attention (MLA), as in DeepSeek-V3. A token's cache is one row: `rank` latent
// values, and then the part of its key that RoPE turns. The latent values are its V too.
namespace quantgate {

// One call of a decode kernel. `paged` has one KV head, of which only K is read.
struct LatentAttention {
  PagedAttention paged;
  size_t rank;
};

// [queries, q_heads, rank]. Throws std::invalid_argument if the sizes disagree.
std::vector<double> reference_output(const LatentAttention& call, Precision precision);

// The whole layer between its projections.
struct LatentLayer {
  size_t heads;
  size_t rank;
  size_t plain_size;  // of a query's head, before the part that RoPE turns
  size_t rope_size;
  size_t value_size;
  double scale;
  std::span<const float> up;  // kv_b_proj: [heads, plain_size + value_size, rank]

  // Of one query [heads, plain_size + rope_size] over all the `rows` of a cache: [heads,
  // value_size].
  std::vector<double> output(std::span<const float> q, std::span<const float> rows,
                             Precision precision) const;
};

}  // namespace quantgate
