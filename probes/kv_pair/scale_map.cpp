#include "probes/attention/scale_map.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/scale_route.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  const CacheFormat written = trials.backend.writer(trials.format);
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  trace_scales_through_attention(
      trials, conventions, [&](PagedAttention& call, const KeysAndValues& values) {
        call.cache = seen_as(conventions.cache,
                             fill_cache(trials.backend, {written, call.cache.shape, poison},
                                        values.k, values.v, {0, "slots"}));
      });
}

}  // namespace

ProbeKind kv_pair_scale_map() {
  return {"kv-pair/scale-map",
          "The reader finds each scale where the writer put it",
          scale_map_reach("writer and reader together"),
          observe,
          judge_scale_maps,
          Needs::group_scales};
}

}  // namespace quantgate
