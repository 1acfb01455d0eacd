#include "probes/probes.hpp"

#include "probes/common/failure_alone.hpp"
#include "probes/probe_list.hpp"
#include "reference/formats.hpp"

namespace quantgate {
namespace {

Format::Use use_of(const ProbeKind& kind) {
  static const std::map<std::string, Format::Use> by_operation = {
      {"kv-write", Format::caches},      {"attention", Format::caches}, {"kv-pair", Format::caches},
      {"quantize", Format::quantizers},  {"gemm", Format::weights},     {"moe", Format::weights},
      {"grouped-gemm", Format::weights}, {"mla", Format::latents},      {"delta", Format::states}};
  return by_operation.at(kind.name.substr(0, kind.name.find('/')));
}

bool applies(const ProbeKind& kind, const Format& format) {
  return kind.needs == Needs::nothing ||
         (kind.needs == Needs::group_scales ? format.block.has_scales() : format.global_scales);
}

}  // namespace

std::vector<Probe> all_probes(Depth depth, const std::shared_ptr<const ModelShapes>& model) {
#define QUANTGATE_CALL(name) name(),
  const std::vector<ProbeKind> kinds = {QUANTGATE_PROBES(QUANTGATE_CALL)};
#undef QUANTGATE_CALL
  std::vector<Probe> probes;
  for (const Format::Use use :
       {Format::caches, Format::latents, Format::states, Format::quantizers, Format::weights}) {
    for (const Format& format : all_formats()) {
      for (const ProbeKind& kind : kinds) {
        if (use_of(kind) == use && (format.probed_in & use) != 0 && applies(kind, format)) {
          probes.push_back(told_of_failure_alone(
              kind.make != nullptr ? kind.make(format.block)
                                   : make_probe(kind, format.block, depth, model)));
        }
      }
    }
  }
  return probes;
}

}  // namespace quantgate
