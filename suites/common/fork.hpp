#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "core/statistics.hpp"
#include "suites/common/audit_client.hpp"

namespace quantgate {

// BF16 logits between 16 and 32 are 1/8 apart. A fork sets two of them against each other in each
// of two replies, and each of the four may round either way.
inline constexpr double rounding_nats = 4 * 0.125;

// However noisy the model, no near-tie is wider.
inline constexpr double widest_near_tie = 1.5;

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
  Evidence evidence() const;
};

// None when the texts are the same.
std::optional<Fork> find_fork(const Exchange& first, const Exchange& second);

// Beyond rounding in a dense model, and beyond what the shared tokens show of this model's noise.
struct Noise {
  // The most that they moved, among the tokens that both replies begin with:
  double drift = 0;  // the best token's logprob
  double swing = 0;  // its lead over the next, which is what a fork measures

  void add(const Reply& first, const Reply& second);
  double near_tie() const;
  double corrupt() const;
};

// Whether so many prompts fork in their first word that near-ties cannot explain it.
bool forks_at_once_too_often(Tally prompts);

// A fail, if any reply lists a logprob that is not a number.
std::optional<Judgement> judge_logprobs(const std::vector<Exchange>& exchanges);

// `wanted`, or 0 if the server refuses to list that many.
int logprobs_on_offer(AuditClient& client, int wanted);

}  // namespace quantgate
