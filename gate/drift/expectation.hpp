#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gate/drift/evidence.hpp"

namespace quantgate::drift {

inline constexpr const char* ways_to_a_pass =
    "for a pass, give --reference MODEL, or set a budget with --max-kl";

// What the change from the reference to the candidate should cost.
struct Expectation {
  enum class Basis { budget, noise, control, cap, none };

  Basis basis = Basis::none;
  std::string what;    // "what fp8.json predicts for nvfp4"; with no basis, why there is none
  std::string source;  // of the bound
  double most = 1;     // times the expected cost

  // Those that it has no figure for are left out.
  Readings readings;

  // For some of those. See noise_at().
  std::function<std::vector<double>(const Readings&, bool with_its_error)> costs;

  // If not empty, why it can fail a candidate and cannot pass one.
  std::string why_only_a_veto;

  // How many times too high the ratio may be, or if under 1 too low, only because the candidate
  // lists fewer or more logprobs than its yardstick. Neither verdict may rest on that.
  double skew = 1;

  double fails_over() const { return most * std::max(skew, 1.0); }
  double passes_under() const { return most * std::min(skew, 1.0); }
};

struct Expectations {
  Expectation first;

  // Where that needs no control, one that was given still holds the candidate to its own drift.
  std::optional<Expectation> second;

  std::vector<std::string> unused;  // of each control that counts in neither: why

  bool uses_a_control() const { return second || first.basis == Expectation::Basis::control; }
};

// `evidence` must outlive them.
Expectations expect(const DriftEvidence& evidence);

}  // namespace quantgate::drift
