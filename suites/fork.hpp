#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/asker.hpp"

namespace quantgate {

// BF16 logits between 16 and 32 are 1/8 apart. A fork sets two of them against each other in each
// of two replies, and each of the four may round either way.
inline constexpr double rounding_nats = 4 * 0.125;

// Where two replies to one request part.
struct Fork {
  std::vector<std::string> keys;
  std::string shared_text;
  std::string first_goes_on;
  std::string second_goes_on;
  std::optional<size_t> token;  // its index, where logprobs list the tokens

  // How far the two replies' logprobs disagree at that token; none without logprobs. For greedy
  // replies it is also at least how far each choice was from the best.
  std::optional<double> nats;
  bool nats_are_exact = false;  // else a token was not listed, and the gap may be larger

  bool is_in_first_word() const { return shared_text.find(' ') == std::string::npos; }

  // `after 12 bytes, at token 3 ("man was" or "keeper")`
  std::string where() const;
  Json::Object evidence() const;
};

// None when the texts are the same.
std::optional<Fork> find_fork(const Exchange& first, const Exchange& second);

// The most that the logprob of a token moved, among those that both replies begin with.
double drift_before_fork(const Reply& first, const Reply& second);

// `wanted`, or 0 if the server refuses to list that many.
int logprobs_on_offer(Asker& asker, int wanted);

}  // namespace quantgate
