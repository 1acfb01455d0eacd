#include "probes/probes.hpp"

#include "probes/cache_write.hpp"

namespace quantgate {
namespace {

Probe skipped_where_unsupported(Probe probe, const BlockFormat& format) {
  const std::string key = kv_write_id(format, "support");
  probe.observe = [key, format, observe = probe.observe](KernelBackend& backend,
                                                         Recorder& recorder) {
    const Json support = recorder.observe(key, [&] {
      return Json::Object{{"unsupported", backend.cannot_write(format)}};
    });
    if (support.at("unsupported").is_null()) {
      observe(backend, recorder);
    }
  };
  probe.judge = [key, judge = probe.judge](const Observations& observations) {
    const Json reason = observations.at(key).at("unsupported");
    return reason.is_null() ? judge(observations) : Judgement{Verdict::skipped, reason.text()};
  };
  return probe;
}

}  // namespace

std::vector<Probe> all_probes() {
  std::vector<Probe> probes;
  for (const BlockFormat& format : {ggml_nvfp4, ggml_mxfp4, ggml_q8_0, ggml_q4_0}) {
    for (const auto make : {rel_l2_probe, scale_map_probe, scale_sweep_probe}) {
      probes.push_back(skipped_where_unsupported(make(format), format));
    }
  }
  return probes;
}

}  // namespace quantgate
