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

const Candidate& best_of(const GeneratedToken& generated) {
  return *std::max_element(generated.top.begin(), generated.top.end(), less_likely);
}

// A token that is not listed is at most as likely as the last that is.
double logprob_at_most(const GeneratedToken& generated, const std::string& token) {
  const auto listed = std::find_if(generated.top.begin(), generated.top.end(),
                                   [&](const Candidate& one) { return one.token == token; });
  return listed != generated.top.end()
             ? listed->logprob
             : std::min_element(generated.top.begin(), generated.top.end(), less_likely)->logprob;
}

double disagreement(const GeneratedToken& own, const GeneratedToken& other, bool greedy) {
  const Candidate& best = best_of(own);
  const double shift = best.logprob - logprob_at_most(other, best.token);
  return greedy ? std::max(shift, best.logprob - logprob_at_most(own, other.token)) : shift;
}

std::optional<double> nats_at_fork(const Reply& first, const Reply& second, bool greedy) {
  const auto [a, b] = std::mismatch(
      first.tokens.begin(), first.tokens.end(), second.tokens.begin(), second.tokens.end(),
      [](const GeneratedToken& x, const GeneratedToken& y) { return x.token == y.token; });
  if (a == first.tokens.end() || b == second.tokens.end() || !has_usable_logprobs(*a) ||
      !has_usable_logprobs(*b)) {
    return std::nullopt;
  }
  return std::max(disagreement(*a, *b, greedy), disagreement(*b, *a, greedy));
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
  const bool greedy = first.request.at("temperature").number() == 0;
  return Fork{{first.key, second.key},
              a.substr(0, shared),
              a.substr(shared),
              b.substr(shared),
              nats_at_fork(first.reply, second.reply, greedy)};
}

}  // namespace quantgate
