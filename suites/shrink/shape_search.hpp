#pragma once

#include "core/reproduction.hpp"
#include "suites/audit.hpp"
#include "suites/traffic/flaw.hpp"

namespace quantgate {

// A failure in terms of the traffic checks' requests.
struct ShapedFailure {
  traffic::Shape shape;
  traffic::Crowd mates;  // those that were sent with it
  traffic::Flaw flaw;
  int64_t position = 0;  // of the token at which it began, if that is known

  // For the like of a user's request, where another flaw would be another fault.
  bool must_have_its_cause = false;
};

// The nearest such request to any other.
traffic::Shape shape_like(const Exchange& exchange);

// Varies one feature at a time, on fresh texts of our own, and bisects the lengths and the batch.
// None if no such request fails again.
std::optional<Reproduction> search_shapes(Audit& audit, uint64_t seed, const ShapedFailure& failure,
                                          ShrinkDeadline deadline);

}  // namespace quantgate
