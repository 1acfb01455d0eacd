#include "reference/attention.hpp"

#include <algorithm>
#include <stdexcept>

#include "reference/dense_attention.hpp"

namespace quantgate {

std::vector<float> gather(const PagedCache& cache, Side side, const Sequence& sequence) {
  const size_t page_size = cache.shape.page_size;
  std::vector<float> values;
  values.reserve(sequence.keys * cache.shape.token_values());
  for (size_t key = 0; key < sequence.keys; key += page_size) {
    const std::vector<float> page = cache.read(side, sequence.slot_of(key, page_size),
                                               std::min(page_size, sequence.keys - key));
    values.insert(values.end(), page.begin(), page.end());
  }
  return values;
}

std::vector<double> reference_output(const PagedAttention& call, Precision precision) {
  const PagedShape& shape = call.cache.shape;
  size_t queries = 0;
  for (const Sequence& sequence : call.sequences) {
    queries += sequence.queries;
  }
  if (call.q.size() != queries * call.row_values()) {
    throw std::invalid_argument("q disagrees with the sequences' queries");
  }
  const std::vector<float> q = call.query_format.apply(call.q, shape.head_size);
  std::vector<double> output;
  for (const Sequence& sequence : call.sequences) {
    const std::vector<float> k = gather(call.cache, Side::k, sequence);
    const std::vector<float> v = gather(call.cache, Side::v, sequence);
    const std::vector<double> rows =
        attend({call.q_heads, shape.heads, shape.head_size, call.visibility(sequence),
                std::span(q).subspan(output.size(), sequence.queries * call.row_values()), k, v,
                call.scale, call.soft_cap, call.sinks},
               precision);
    output.insert(output.end(), rows.begin(), rows.end());
  }
  return output;
}

}  // namespace quantgate
