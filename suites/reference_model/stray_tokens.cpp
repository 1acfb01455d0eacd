#include "suites/reference_model/stray_tokens.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/causes.hpp"
#include "core/text.hpp"
#include "suites/common/coverage.hpp"

namespace quantgate::reference_model {
namespace {

// In nats under the best token. Rounding reorders near-ties, and 4-bit activations a little more.
constexpr double ruled_out = 8;

// One that is no candidate is at most as likely as the last.
double behind(const ScoredToken& position, const Row& logits) {
  const auto* chosen = std::find(position.tokens.begin(), position.tokens.end(),
                                 position.answer->ids[position.step]);
  return std::ranges::max(logits) - (chosen == position.tokens.end()
                                         ? std::ranges::min(logits)
                                         : logits.at(chosen - position.tokens.begin()));
}

}  // namespace

void hold_to_likely_tokens(Judgement& judgement, const Sample& sample, const FirstLook& look) {
  const ScoredTokens strays = sample.where([&](const ScoredToken& position) {
    // Where a router is near a tie, the twin's own draws disagree with the reference.
    const auto agrees = [&](const std::string& draw) {
      return !sample.has_run(draw, *position.answer) ||
             behind(position, sample.logits(draw, position)) > ruled_out / 2;
    };
    return !position.answer->is_sampled && behind(position, position.reference) > ruled_out &&
           std::ranges::all_of(look.draws, agrees);
  });
  if (strays.empty() || judgement.verdict == Verdict::fail) {
    return;
  }
  const ScoredToken& first = *strays.front();
  const std::string finding = fmt::format(
      R"(it wrote {} that the model all but rules out, such as "{}" for "{}" at token {} of {}, {:.0f} nats or more behind)",
      count_of(strays.size(), "greedy token", "greedy tokens"),
      printable(excerpt(first.answer->pieces.at(first.step), 40)),
      printable(excerpt(sample.spelling(first.tokens.front()), 40)), first.step + 1,
      first.answer->name, behind(first, first.reference));
  judgement.metrics["stray_tokens"] = static_cast<double>(strays.size());
  if (strays.size() == 1) {
    return withhold_pass(judgement, finding + "; try another --seed");
  }
  judgement.verdict = Verdict::fail;
  judgement.summary = finding;
  judgement.bounds["stray_tokens"] = {1, "rounding does not lift a token by 8 nats"};
  judgement.evidence.cause = "stray-tokens"_cause;
}

}  // namespace quantgate::reference_model
