// Does the reader decode each element, scale and global scale as it was stored? All tokens of a
// page are alike here, so that layouts and masks matter as little as they can.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"
#include "probes/common/readings.hpp"

namespace quantgate {
namespace {

constexpr size_t page_size = 16;

// Two pages. The first has keys of ones and values in the first half of the channels; the second
// has keys of zeros and values in the second half. The halves of the output then add up to V's
// scale, and their ratio gives the logit, and so K's.
class TwoPages {
 public:
  TwoPages(const ReaderConventions& conventions, size_t q_heads, size_t kv_heads, size_t queries,
           float scale)
      : head_size(conventions.smallest_head),
        call{.cache = {conventions.cache, {2, page_size, kv_heads, head_size}},
             .q_heads = q_heads,
             .sequences = {{queries, 2 * page_size, {0, 1}}},
             .q = std::vector<float>(queries * q_heads * head_size, 1),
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
    const std::vector<float> output = run_kernel(backend, call).values;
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

  size_t head_size;
  PagedAttention call;
};

void observe_codes(Trials& trials) {
  const ReaderConventions conventions = precise_reader(trials);
  const BlockFormat& format = conventions.cache.encoding.block;
  const size_t head_size = conventions.smallest_head;
  trials.run("V elements", [&](Random& random) {
    const std::vector<float> wanted = elements_to_read(format.element, head_size, random);
    std::vector<float> read;
    for (size_t start = 0; start < wanted.size(); start += head_size) {
      std::ranges::copy(
          read_value_row(trials.backend, conventions, std::span(wanted).subspan(start, head_size)),
          std::back_inserter(read));
    }
    return element_readings(format, wanted, read);
  });
  const std::vector<float> scales = scales_to_read(format);
  if (scales.empty()) {
    return;
  }
  std::vector<float> k;
  std::vector<float> v;
  if (!trials.attempt("scales", [&] {
        for (const float scale : scales) {
          const std::vector<float> both =
              TwoPages(conventions, 1, 1, 1, scale).read(trials.backend, scale);
          k.push_back(both[0]);
          v.push_back(both[1]);
        }
      })) {
    return;
  }
  trials.run("V scales",
             [&](Random&) { return scale_readings(format, scales, v, Through::values); });
  trials.run("K scales",
             [&](Random&) { return scale_readings(format, scales, k, Through::logits); });
}

void observe_global_scales(Trials& trials) {
  const ReaderConventions conventions = precise_reader(trials);
  require_global_scales(conventions.cache.encoding);
  for (const size_t queries : {size_t{1}, size_t{4}, 2 * page_size}) {
    trials.run(queries == 1 ? "decode" : fmt::format("{} queries", queries), [&](Random&) {
      return read_global_scales([&](const GlobalScaleSource& source) {
        TwoPages pages(conventions, 2, 2, queries, 1);
        std::vector<GlobalScaleReading> readings = give_global_scales(pages.call.cache, source);
        const std::vector<float> applied = pages.read(trials.backend, readings[0].given);
        for (size_t i = 0; i < readings.size(); ++i) {
          readings[i].applied = applied[i];
        }
        return readings;
      });
    });
  }
}

}  // namespace

ProbeKind attention_codes() {
  return {"codes", "The reader decodes every element and scale code",
          "Reader codes: all of V's elements, and all scales (a sample, for 16 bits; 2^-40 to "
          "2^40, for E8M0).",
          observe_codes, judge_codes};
}

ProbeKind attention_global_scale() {
  return {"global-scale", "The reader applies each global scale, the right way round",
          "Reader global scales: different for K, V and each head that has its own, in decode and "
          "prefill.",
          observe_global_scales, judge_global_scales};
}

}  // namespace quantgate
