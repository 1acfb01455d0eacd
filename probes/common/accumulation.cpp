#include "probes/common/accumulation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "probes/common/comparison.hpp"

namespace quantgate {
namespace {

// A float with n significant bits cannot count past 2^n.
std::optional<std::string> find_stall(const Json& seen) {
  if (seen["ones"].is_null()) {
    return std::nullopt;
  }
  const std::vector<double> ones = seen.at("ones").numbers();
  const std::vector<double> sums = seen.at("sums").numbers();
  for (size_t i = 0; i < ones.size(); ++i) {
    const double sum = i < sums.size() ? sums[i] : NAN;
    if (std::abs(sum / ones[i] - 1) < 0.02) {
      continue;
    }
    const double bits = std::round(std::log2(sum));
    if (i == 0 || !(sum < ones[i] && std::abs(sum / std::exp2(bits) - 1) < 0.02)) {
      break;
    }
    std::string_view type = bits == 11 ? ", as FP16 does" : "";
    type = bits == 8 ? ", as BF16 does" : type;
    return fmt::format("sums keep only {} bits{}: {} ones add up to {}", bits, type, ones[i],
                       std::exp2(bits));
  }
  return std::nullopt;
}

Judgement judge_series(const Cases& cases) {
  Judgement judgement = judge_comparisons(cases);
  std::vector<double> errors;
  std::vector<std::string> table = {"  length   rel-L2    bound"};
  std::optional<std::string> stall;
  for (const Json& one : cases) {
    const Deviation::Part whole = deviation_from_json(one.at("deviation")).whole;
    errors.push_back(whole.error);
    table.push_back(
        fmt::format("{:>8} {:>8.2g} {:>8.2g}", size_at(one, "length"), whole.error, whole.bound()));
    stall = stall ? stall : find_stall(one);
  }
  judgement.evidence.figure = table;
  if (judgement.verdict == Verdict::pass && !stall) {
    judgement.summary += fmt::format(", up to length {}", size_at(cases.back(), "length"));
    return judgement;
  }
  // Drift starts small and grows at every step. A fault that starts at some length jumps instead.
  const size_t n = errors.size();
  const bool grows = n >= 3 && errors[0] < 0.05 && errors[n - 1] > 1.3 * errors[n - 2] &&
                     errors[n - 2] > 1.3 * errors[n - 3];
  if (!stall && !grows) {
    return judgement;
  }
  Judgement longest = with_metrics(cases.back());
  longest.evidence.figure = table;
  return failed({"accumulation"_cause,
                 fmt::format("{}; rel-L2 grows from {:.2g} at length {} to {:.2g} at {} ({})",
                             stall.value_or("sums lose precision"), errors.front(),
                             size_at(cases.front(), "length"), errors.back(),
                             size_at(cases.back(), "length"), cases.back().at("series").text())},
                longest);
}

}  // namespace

Judgement judge_drift(const Cases& cases) {
  std::map<std::string, Cases> series;
  for (const Json& one : cases) {
    series[one.at("series").text()].push_back(one);
  }
  std::vector<Judgement> judgements;
  judgements.reserve(series.size());
  for (const auto& [name, its_cases] : series) {
    judgements.push_back(judge_series(its_cases));
  }
  return std::ranges::max(judgements, {}, [](const Judgement& one) {
    return std::tuple(one.verdict, one.evidence.cause.has_value(),
                      one.metrics.at("share_of_bound"));
  });
}

}  // namespace quantgate
