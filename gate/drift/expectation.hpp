#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gate/drift/evidence.hpp"

namespace quantgate::drift {

// What the change from the reference to the candidate should cost.
struct Expectation {
  enum class Basis { budget, noise, control, none };

  Basis basis = Basis::none;
  std::string what;    // "what fp8.json predicts for nvfp4"; with no basis, why there is none
  std::string source;  // of the bound
  double most = 1;     // times the expected cost

  // Those that it has no figure for are left out.
  Readings readings;

  // For some of those. See noise_at().
  std::function<std::vector<double>(const Readings&, bool with_its_error)> costs;

  // A healthy candidate costs less by an unknown share, so this can fail it and cannot pass it.
  bool is_a_ceiling = false;
};

// `evidence` must outlive it.
Expectation expect(const DriftEvidence& evidence);

}  // namespace quantgate::drift
