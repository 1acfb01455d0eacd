// Does the reader decode each element and scale as it was stored? All tokens of a page are alike
// here, so that layouts and masks matter as little as they can.

#include <algorithm>

#include "probes/attention/two_pages.hpp"
#include "probes/common/readings.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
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
              TwoPages(conventions, 1, 1, scale).read(trials.backend, scale);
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

}  // namespace

ProbeKind attention_codes() {
  return {"attention/codes", "The reader decodes every element and scale code",
          "Reader codes: all of V's elements, and all scales (a sample, for 16 bits; 2^-40 to "
          "2^40, for E8M0).",
          observe, judge_codes};
}

}  // namespace quantgate
