#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/audit.hpp"

namespace quantgate {

// Where two replies to one request part.
struct Fork {
  std::vector<std::string> keys;
  std::string shared_text;
  std::string first_goes_on;
  std::string second_goes_on;

  // How far the two replies' logprobs disagree at that token; none without logprobs. For greedy
  // replies it is also at least how far each choice was from the best.
  std::optional<double> nats;
  bool nats_are_exact = false;  // else a token was not listed, and the gap may be larger

  // `after 12 bytes ("man was" or "keeper")`
  std::string where() const;
};

// None when the texts are the same.
std::optional<Fork> find_fork(const Exchange& first, const Exchange& second);

}  // namespace quantgate
