#include "suites/fork.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace quantgate {
namespace {

bool has_usable_logprobs(const GeneratedToken& generated) {
  return generated.top.size() >= 2 &&
         std::none_of(generated.top.begin(), generated.top.end(),
                      [](const Candidate& candidate) { return std::isnan(candidate.logprob); });
}

bool less_likely(const Candidate& a, const Candidate& b) {
  return a.logprob < b.logprob;
}

// Adds what `own`'s list shows of the disagreement.
void measure(const GeneratedToken& own, const GeneratedToken& other, bool greedy, Fork& fork) {
  const Candidate& best = *std::max_element(own.top.begin(), own.top.end(), less_likely);
  const auto weigh = [&](const std::vector<Candidate>& top, const std::string& token) {
    auto listed = std::find_if(top.begin(), top.end(),
                               [&](const Candidate& one) { return one.token == token; });
    if (listed == top.end()) {  // so it is at most as likely as the last that is
      listed = std::min_element(top.begin(), top.end(), less_likely);
      fork.nats_are_exact = false;
    }
    fork.nats = std::max(fork.nats.value_or(0), best.logprob - listed->logprob);
  };
  weigh(other.top, best.token);
  if (greedy) {
    weigh(own.top, other.token);
  }
}

void measure(const Reply& first, const Reply& second, bool greedy, Fork& fork) {
  const auto [a, b] = std::mismatch(
      first.tokens.begin(), first.tokens.end(), second.tokens.begin(), second.tokens.end(),
      [](const GeneratedToken& x, const GeneratedToken& y) { return x.token == y.token; });
  if (a != first.tokens.end() && b != second.tokens.end() && has_usable_logprobs(*a) &&
      has_usable_logprobs(*b)) {
    fork.nats_are_exact = true;
    measure(*a, *b, greedy, fork);
    measure(*b, *a, greedy, fork);
  }
}

}  // namespace

std::string Fork::where() const {
  const auto quoted = [](const std::string& text) {
    return "\"" + printable(excerpt(text, 20)) + "\"";
  };
  return fmt::format("{} ({} or {})",
                     shared_text.empty() ? "from the start"
                                         : "after " + count_of(shared_text.size(), "byte", "bytes"),
                     quoted(first_goes_on), quoted(second_goes_on));
}

std::optional<Fork> find_fork(const Exchange& first, const Exchange& second) {
  const std::string a = first.reply.text();
  const std::string b = second.reply.text();
  if (a == b) {
    return std::nullopt;
  }
  const auto shared =
      static_cast<size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
  Fork fork{{first.key, second.key}, a.substr(0, shared), a.substr(shared), b.substr(shared)};
  measure(first.reply, second.reply, first.request.at("temperature").number() == 0, fork);
  return fork;
}

}  // namespace quantgate
