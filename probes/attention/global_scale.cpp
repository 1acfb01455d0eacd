#include <fmt/core.h>

#include "probes/attention/two_pages.hpp"
#include "probes/common/readings.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  const ReaderConventions conventions = precise_reader(trials);
  require_global_scales(conventions.cache.encoding);
  for (const size_t queries : {1, 4, 32}) {
    trials.run(queries == 1 ? "decode" : fmt::format("{} queries", queries), [&](Random&) {
      return read_global_scales([&](const GlobalScaleSource& source) {
        TwoPages pages(conventions, 2, queries, 1);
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

ProbeKind attention_global_scale() {
  return {"attention/global-scale",
          "The reader applies each global scale, the right way round",
          "Reader global scales: different for K, V and each head that has its own, in decode and "
          "prefill.",
          observe,
          judge_global_scales,
          Needs::global_scales};
}

}  // namespace quantgate
