#pragma once

#include "core/reproduction.hpp"
#include "suites/shrink/sequence.hpp"

namespace quantgate {

// A failure in terms of the very requests that were sent.
struct SequencedFailure {
  Exchange witness;  // with its whole request
  ReplySign sign;
  Sequence history;   // up to the witness's own step. Others of that step may have signs too.
  std::string donor;  // the key of a request whose text leaked, which must stay
  bool needs_a_full_cache = false;
};

// Finds the fewest of those requests that show it, the fields that it needs, and a short prompt.
Reproduction search_sequences(const Endpoint& endpoint, const SequencedFailure& failure,
                              ShrinkDeadline deadline);

// "a prompt of 12 words after 2 messages"
std::string describe_request(const Json& body);

}  // namespace quantgate
