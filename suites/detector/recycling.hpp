#pragma once

#include <optional>
#include <string_view>

#include "suites/detector/symptom.hpp"

namespace quantgate {

// Loops with no exact period: prose that keeps using its own sentences again, in any order. Code,
// tables and data repeat when healthy, so they can count for a text but never against it.
std::optional<Symptom> find_recycling(std::string_view text, TextEnd end);

}  // namespace quantgate
