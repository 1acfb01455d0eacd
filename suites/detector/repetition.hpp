#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "suites/detector/symptom.hpp"

namespace quantgate {

// A stretch of text that is one unit over and over. Offsets are in bytes.
struct Repetition {
  size_t start;
  size_t period;
  size_t length;

  size_t end() const { return start + length; }
};

// Those of 4 or more repeats and 32 or more bytes, with periods of up to 16 KiB, in one pass.
std::vector<Repetition> find_repetitions(std::string_view text);

// A flood or a verbatim cycle.
std::optional<Symptom> find_exact_loop(std::string_view text, TextEnd end);

// Prose that never ended, and is exact but for its numbers.
std::optional<Symptom> find_counting_loop(std::string_view text, TextEnd end);

}  // namespace quantgate
