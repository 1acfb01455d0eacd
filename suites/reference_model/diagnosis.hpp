#pragma once

#include "core/evidence.hpp"
#include "suites/reference_model/first_look.hpp"

namespace quantgate::reference_model {

// A mechanism, as it fits best.
struct Suspect {
  FaultReplay replay;
  Share share;
  double surviving = 1;  // how much of a share the rounding leaves

  // "V is scaled by 0.76 in decode, in layers 3, 7, 11"
  std::string describe() const;
};

// What the fingerprints make of a server that has shown a fault.
struct Diagnosis {
  // Notes the passes that would sharpen it, and makes do without them.
  Diagnosis(const Sample& sample, const Plan& plan, const FirstLook& look, Wanted& wanted);

  const SamplePart* part = nullptr;  // that the fault keeps to
  std::optional<Suspect> best;
  double explained_share = 0;       // of what the server has over its twin
  bool is_named = false;            // else `best` only resembles it
  std::vector<std::string> rivals;  // causes that the sample cannot tell from it
  std::vector<Suspect> further;     // that are there beside it
  std::vector<FingerprintRow> rows;
};

// "V is scaled by 0.9", at that share of its usual size.
std::string describe(const KnownFault& mechanism, double size);

std::vector<FingerprintRow> rows_of(const std::vector<Trace>& traces);

}  // namespace quantgate::reference_model
