#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/random.hpp"

namespace quantgate::traffic {

struct Factor {
  size_t levels = 1;
  std::optional<size_t> cheapest;  // taken wherever another would cover no more
};

// A factor and one of its levels.
using Choice = std::pair<size_t, size_t>;

// Few rows, each with a level of every factor, in which each two levels of two factors meet, but
// for those that `may_meet` keeps apart. It must leave every row a way to be completed.
std::vector<std::vector<size_t>> cover_pairs(const std::vector<Factor>& factors,
                                             const std::function<bool(Choice, Choice)>& may_meet,
                                             Random& random);

}  // namespace quantgate::traffic
