#include "probes/probes.hpp"

#include "probes/common/failure_alone.hpp"
#include "probes/probe_list.hpp"
#include "reference/formats.hpp"

namespace quantgate {
namespace {

Format::Use use_of(const ProbeKind& kind) {
  if (kind.name.starts_with("quantize/")) {
    return Format::quantizers;
  }
  return kind.name.starts_with("gemm/") || kind.name.starts_with("moe/") ? Format::weights
                                                                         : Format::caches;
}

bool applies(const ProbeKind& kind, const Format& format) {
  return kind.needs == Needs::nothing ||
         (kind.needs == Needs::group_scales ? format.block.has_scales() : format.global_scales);
}

}  // namespace

std::vector<Probe> all_probes(Depth depth) {
#define QUANTGATE_CALL(name) name(),
  const std::vector<ProbeKind> kinds = {QUANTGATE_PROBES(QUANTGATE_CALL)};
#undef QUANTGATE_CALL
  std::vector<Probe> probes;
  for (const Format::Use use : {Format::caches, Format::quantizers, Format::weights}) {
    for (const Format& format : all_formats()) {
      for (const ProbeKind& kind : kinds) {
        if (use_of(kind) == use && (format.probed_in & use) != 0 && applies(kind, format)) {
          probes.push_back(told_of_failure_alone(kind.make != nullptr
                                                     ? kind.make(format.block)
                                                     : make_probe(kind, format.block, depth)));
        }
      }
    }
  }
  return probes;
}

}  // namespace quantgate
