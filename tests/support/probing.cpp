#include "tests/support/probing.hpp"

#include <gtest/gtest.h>

#include "runners/kernels/emulated/backend.hpp"
#include "runners/kernels/ggml/backend.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {

std::unique_ptr<KernelBackend> emulated(const std::string& emulation) {
  return open_emulated_backend({{{"emulation", {emulation}}}});
}

std::unique_ptr<KernelBackend> real_ggml() {
  return open_ggml_backend({{{"ggml-lib", {engine_folder()}}}});
}

std::string Probed::report() const {
  std::string text;
  for (const std::string& id : failed) {
    text += id + ": " + by_id.at(id).summary + '\n';
  }
  return text;
}

Probed probe(KernelBackend& backend, const std::string& glob, uint64_t seed,
             const std::shared_ptr<const ModelShapes>& model) {
  Observations observations;
  Recorder recorder(observations, seed);
  Probed probed;
  for (const Probe& one : all_probes(Depth::standard, model)) {
    if (!matches(glob, one.id)) {
      continue;
    }
    one.observe(backend, recorder);
    const Judgement& judgement = probed.by_id[one.id] = one.judge(observations);
    expect_listed_causes(judgement);
    if (judgement.verdict == Verdict::fail) {
      probed.failed.push_back(one.id);
    }
    if (probed.first_cause.empty()) {
      probed.first_cause = to_json(judgement.evidence)["cause"].text_or("");
    }
  }
  EXPECT_FALSE(probed.by_id.empty()) << glob;
  return probed;
}

}  // namespace quantgate::test
