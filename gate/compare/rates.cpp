#include "gate/compare/rates.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/paired.hpp"
#include "gate/compare/comparison.hpp"

namespace quantgate {

Verdict hold_to_margin(Judgement& judgement, const std::string& what, const Rates& rates,
                       double margin, double level) {
  const Ratio kept(rates.candidate, rates.baseline);
  if (!kept.exists()) {
    return Verdict::skipped;
  }
  const std::string metric = what + "_lost";
  judgement.metrics[metric] = 1 - kept.value();
  judgement.bounds[metric] = {
      margin, what == "acceptance" ? "a quarter of the baseline's" : "--speed-margin"};
  judgement.summary += fmt::format("; {} is {:.2f}x the baseline's", what, kept.value());
  if (kept.high(level) < 1 - margin) {
    judgement.verdict = Verdict::fail;
    judgement.summary += fmt::format(", a loss of over {:g}%", 100 * margin);
    return Verdict::fail;
  }
  if (kept.value() < 1 - margin) {
    judgement.verdict = std::max(judgement.verdict, Verdict::inconclusive);
    judgement.summary += fmt::format(
        ", which suggests a loss of over {:g}% without showing it, so run it again", 100 * margin);
    return Verdict::inconclusive;
  }
  return kept.low(wrong_pass_chance) > 1 - margin ? Verdict::pass : Verdict::measured;
}

}  // namespace quantgate
