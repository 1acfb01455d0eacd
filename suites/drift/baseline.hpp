#pragma once

#include <string>
#include <vector>

#include "suites/drift/kv_format.hpp"
#include "suites/drift/reading.hpp"

namespace quantgate::drift {

// The signs that a reference is itself broken, which need no other server. `own` is its own replay.
// A weak model or an MoE may show them too, so they are no failure.
std::vector<std::string> doubts_about(const Readings& own, const KvFormat& format);

// In nats a token. None if no answer was read again.
std::optional<double> noise_of(const Readings& own);

}  // namespace quantgate::drift
