#include "reference/latent_attention.hpp"

#include <algorithm>
#include <stdexcept>

#include "reference/dense_attention.hpp"

namespace quantgate {

std::vector<double> reference_output(const LatentAttention& call, Precision precision) {
  PagedAttention shared = call.paged;
  const PagedShape& shape = shared.cache.shape;
  if (shape.heads != 1 || call.rank == 0 || call.rank > shape.head_size) {
    throw std::invalid_argument("a latent cache has one head, of at least the rank");
  }
  shared.cache.store(Side::v, shared.cache.load(Side::k));
  shared.cache.global(Side::v) = shared.cache.global(Side::k);
  const std::vector<double> whole = reference_output(shared, precision);
  std::vector<double> output;
  for (size_t start = 0; start < whole.size(); start += shape.head_size) {
    std::copy_n(&whole[start], call.rank, std::back_inserter(output));
  }
  return output;
}

// The keys' projection is folded into the query, and the values' is applied to the result.
std::vector<double> LatentLayer::output(std::span<const float> q, std::span<const float> rows,
                                        Precision precision) const {
  const size_t width = rank + rope_size;
  if (q.size() != heads * (plain_size + rope_size) ||
      up.size() != heads * (plain_size + value_size) * rank) {
    throw std::invalid_argument("an operand of latent attention disagrees with its shape");
  }
  std::vector<float> absorbed;
  for (size_t head = 0; head < heads; ++head) {
    const float* own = &q[head * (plain_size + rope_size)];
    std::vector<double> sums(rank);
    for (size_t i = 0; i < plain_size * rank; ++i) {
      sums[i % rank] += double{own[i / rank]} * up[head * (plain_size + value_size) * rank + i];
    }
    std::ranges::transform(sums, std::back_inserter(absorbed),
                           [&](double x) { return static_cast<float>(rounded(x, precision)); });
    std::copy_n(own + plain_size, rope_size, std::back_inserter(absorbed));
  }
  const std::vector<double> latents =
      attend({heads, 1, width, {1, rows.size() / width}, absorbed, rows, rows, scale}, precision);
  std::vector<double> result(heads * value_size);
  for (size_t i = 0; i < result.size(); ++i) {
    const size_t head = i / value_size;
    const float* row = &up[((head + 1) * plain_size + i) * rank];
    for (size_t c = 0; c < rank; ++c) {
      result[i] += row[c] * latents[head * width + c];
    }
    result[i] = rounded(result[i], precision);
  }
  return result;
}

}  // namespace quantgate
