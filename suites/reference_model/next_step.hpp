#pragma once

#include "suites/reference_model/first_look.hpp"

namespace quantgate::reference_model {

// What a run should do, given all that it has seen: these passes, or else a round, or else stop.
struct NextStep {
  NextStep(const Sample& sample, const Plan& plan);

  Wanted wanted;
  bool wants_a_round = false;
};

}  // namespace quantgate::reference_model
