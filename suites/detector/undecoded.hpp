#pragma once

#include <optional>
#include <string_view>

#include "suites/detector/symptom.hpp"

namespace quantgate {

// What a detokenizer should have turned into text: a vocabulary's stand-ins for blanks and bytes,
// or else characters that lost some of their bytes.
std::optional<Symptom> find_undecoded(std::string_view text);

}  // namespace quantgate
