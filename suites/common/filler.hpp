#pragma once

#include <string>
#include <vector>

#include "core/random.hpp"

namespace quantgate {

// Random sentences with no digits in them, so that no two prompts share a cached prefix. The last
// is cut to make exactly this many words.
std::vector<std::string> filler_sentences(size_t words, Random& random);

// Plain nouns, all different.
std::vector<std::string> filler_nouns();

// Those of a text that uses each phrase once. Any such text has the same number of tokens, so one
// count by the server sizes all filler.
size_t words_in_a_deal();

}  // namespace quantgate
