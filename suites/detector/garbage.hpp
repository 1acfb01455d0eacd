#pragma once

#include <optional>
#include <string_view>

#include "suites/detector/symptom.hpp"

namespace quantgate {

// Tokens drawn as if at random: scripts that change in mid-sentence, broken characters, or words
// that never come again.
std::optional<Symptom> find_garbage(std::string_view text);

// Scraps of another script, glued to the words of a text in Latin letters.
std::optional<Symptom> find_stray_tokens(std::string_view text);

}  // namespace quantgate
