#pragma once

#include <map>
#include <string>
#include <vector>

#include "probes/faults/planted_faults.hpp"
#include "probes/probes.hpp"

// Running probes in the test's own process, on a backend that the test made.
namespace quantgate::test {

std::unique_ptr<KernelBackend> emulated(const std::string& emulation = "plain");
std::unique_ptr<KernelBackend> real_ggml();

struct Probed {
  std::map<std::string, Judgement> by_id;
  std::vector<std::string> failed;  // in running order
  std::string first_cause;

  // A line for each failure.
  std::string report() const;
};

Probed probe(KernelBackend& backend, const std::string& glob, uint64_t seed = 1,
             const std::shared_ptr<const ModelShapes>& model = {});

}  // namespace quantgate::test
