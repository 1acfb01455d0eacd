#pragma once

#include <string>
#include <string_view>

#include "core/random.hpp"
#include "suites/traffic/shape.hpp"

namespace quantgate::traffic {

// About so many words, or their worth, in sentences that differ and hold no code.
std::string text_in(Level script, int64_t words, Random& random);

// The level that has most of a text's letters other than ASCII ones, or is nearest to it.
Level script_of(std::string_view text);

}  // namespace quantgate::traffic
