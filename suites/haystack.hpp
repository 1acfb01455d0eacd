#pragma once

#include <string>

#include "core/random.hpp"

namespace quantgate {

struct Haystack {
  std::string prompt;
  std::string code;  // five digits; the prompt holds no others
};

// Random sentences, so that no two prompts share a cached prefix, with the code `depth` of the way
// through them, and then the question.
Haystack make_haystack(size_t sentences, double depth, Random random);

// The code as a number of its own, with or without a thousands comma. The prompt sent back holds
// the code too, and does not count.
bool states_code(const std::string& answer, const std::string& code);

}  // namespace quantgate
