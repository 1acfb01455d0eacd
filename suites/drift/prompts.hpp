#pragma once

#include <vector>

#include "core/random.hpp"
#include "suites/drift/passage.hpp"

namespace quantgate::drift {

// Some of each kind, with no answers yet. With `material`, they ask about one archive of that many
// rough tokens.
std::vector<Passage> make_set(int64_t material, Random random);

}  // namespace quantgate::drift
