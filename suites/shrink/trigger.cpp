#include "suites/shrink/trigger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace quantgate {
namespace {

Tally operator+(Tally first, Tally second) {
  return {first.hits + second.hits, first.trials + second.trials};
}

}  // namespace

std::string Trigger::title(const std::string& symptom) const {
  std::vector<std::string> conditions = others;
  if (!with.empty()) {
    conditions.insert(conditions.begin(), "with " + in_prose(with));
  }
  const std::string count = fmt::format("{} of {}", seen.hits, seen.trials);
  if (!is_whole) {
    conditions.push_back(count);
    return fmt::format("{} {}, and a longer --shrink may narrow that", symptom,
                       join(conditions, ", "));
  }
  if (conditions.empty()) {
    return fmt::format("{} even in a plain request alone, {}", symptom, count);
  }
  return fmt::format(
      "{} only {}, {}{}", symptom, join(conditions, ", "), count,
      without.trials > 0 ? fmt::format(" against {} of {}", without.hits, without.trials) : "");
}

void Retrial::calibrate(Tally seen, bool is_telling) {
  constexpr double most_trials = 24;
  // The rate is taken a little low, since it is itself an estimate.
  const double rate = static_cast<double>(seen.hits) / static_cast<double>(seen.trials + 1);
  const double trials = std::ceil(std::log(0.02) / std::log1p(-std::clamp(rate, 0.01, 0.99)));
  trials_ = static_cast<size_t>(std::min(is_telling ? trials : 2 * trials, most_trials));
  hits_needed_ =
      is_telling ? 1 : std::max<size_t>(2, std::lround(rate * static_cast<double>(trials_) / 2));
}

bool Retrial::fails(const Round& round) {
  Tally tally;
  while (tally.hits < hits_needed_ && tally.trials + hits_needed_ - tally.hits <= trials_) {
    if (is_late()) {
      was_hurried_ = true;
      return false;
    }
    tally = tally + round();
  }
  return tally.hits >= hits_needed_;
}

Tally Retrial::measure(const Round& round, size_t trials, Tally so_far) const {
  while (so_far.trials < trials && (so_far.trials == 0 || !is_late())) {
    so_far = so_far + round();
  }
  return so_far;
}

int64_t bisect(int64_t clean, int64_t failing, const std::function<bool(int64_t)>& fails,
               const Retrial& retrial) {
  while (failing - clean > 1 && !retrial.is_late()) {
    const int64_t middle = (clean + failing) / 2;
    (fails(middle) ? failing : clean) = middle;
  }
  return failing;
}

}  // namespace quantgate
