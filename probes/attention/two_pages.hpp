#pragma once

#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/common/readings.hpp"

namespace quantgate {

// Two pages. The first has keys of ones and values in the first half of the channels; the second
// has keys of zeros and values in the second half. The halves of the output then add up to V's
// scale, and their ratio gives the logit, and so K's.
class TwoPages {
 public:
  TwoPages(const ReaderConventions& reader, size_t heads, size_t queries, float scale)
      : conventions(reader),
        page_size(conventions.usual_page()),
        head_size(conventions.smallest_head),
        call{.cache = {conventions.cache, {2, page_size, heads, head_size}},
             .q_heads = heads,
             .sequences = {{queries, 2 * page_size, {0, 1}}},
             .q = std::vector<float>(queries * heads * head_size, 1),
             .query_format = conventions.activations} {
    const BlockFormat& format = conventions.cache.encoding.block;
    const size_t groups = call.cache.grid().cells() / 2;
    for (const size_t page : {0, 1}) {
      call.cache.store(Side::k, uniform(format, groups, page == 0 ? 1 : 0, scale),
                       page * page_size);
      Quantized values = uniform(format, groups, 0, scale);
      for (size_t i = 0; i < values.elements.size(); ++i) {
        values.elements[i] = i % head_size / (head_size / 2) == page ? 1 : 0;
      }
      call.cache.store(Side::v, values, page * page_size);
    }
  }

  // Each head's K and V scales in turn, as the last query has them. `k_scale` is about what K's is.
  std::vector<float> read(KernelBackend& backend, double k_scale) {
    call.scale = 2 / (static_cast<double>(head_size) * k_scale);
    const std::vector<float> output = run_ungrouped(backend, conventions, call);
    std::vector<float> scales;
    for (size_t start = output.size() - call.row_values(); start < output.size();
         start += head_size) {
      const float first = output[start];
      const float second = output[start + head_size / 2];
      scales.insert(scales.end(),
                    {static_cast<float>(std::log(first / second) / 2 * k_scale), first + second});
    }
    return scales;
  }

  ReaderConventions conventions;
  size_t page_size;
  size_t head_size;
  PagedAttention call;
};

}  // namespace quantgate
