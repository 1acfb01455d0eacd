#pragma once

#include <optional>
#include <string_view>

#include "suites/detector/symptom.hpp"

namespace quantgate {

// Tokens drawn as if at random: scripts that change in mid-sentence, broken characters, or words
// that never come again.
std::optional<Symptom> find_garbage(std::string_view text);

// A chat template's marker, outside quotes and code.
std::optional<Symptom> find_special_token(std::string_view text);

}  // namespace quantgate
