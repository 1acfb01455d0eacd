#include "suites/drift/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace quantgate::drift {
namespace {

// A healthy server leaves some out: an answer ends early, or its text is cut into other tokens.
bool is_mostly_missing(Tally given) {
  return 2 * given.hits < given.trials;
}

Tally sum_of(const Readings& readings, Tally Reading::*part) {
  Tally sum;
  for (const Reading& reading : readings) {
    sum = {sum.hits + (reading.*part).hits, sum.trials + (reading.*part).trials};
  }
  return sum;
}

}  // namespace

std::vector<DriftPart> parts_of(const Readings& readings) {
  std::vector<DriftPart> parts = {
      {"under-load", "under load",
       only(readings, [](const Reading& one) { return one.passage->loaded; })},
      {"prefix-cache", "after a cached prefix",
       only(readings, [](const Reading& one) { return !one.passage->cold; })}};
  for (const Readings& rung : by_rung(readings)) {
    parts.push_back({"length-step", "at " + length_of(rung), rung});
  }
  std::erase_if(parts, [](const DriftPart& part) { return part.readings.empty(); });
  return parts;
}

std::vector<std::string> gaps_in_answers(const Readings& own) {
  std::vector<std::string> gaps;
  for (const DriftPart& part : parts_of(own)) {
    const Tally answered = {compared(part.readings).size(), part.readings.size()};
    if (is_mostly_missing(answered)) {
      gaps.push_back(fmt::format("{} only {} of {} prompts got an answer with logprobs", part.where,
                                 answered.hits, answered.trials));
    }
  }
  return gaps;
}

std::vector<std::string> gaps_in_replay(const Readings& readings, const Readings& reference) {
  std::vector<DriftPart> parts = parts_of(readings);
  parts.push_back({"lost-recall", "in the copies",
                   only(readings, [](const Reading& one) { return one.is_copy(); })});
  std::vector<std::string> gaps;
  for (const DriftPart& part : parts) {
    const Tally forced = sum_of(part.readings, &Reading::forced);
    const Tally reread = sum_of(part.readings, &Reading::reread);
    // Text that the reference could not read again either is no lack of this server's.
    const Readings same = only(reference, [&](const Reading& one) {
      return std::ranges::count(part.readings, one.passage, &Reading::passage) > 0;
    });
    const size_t owed = std::min(reread.trials, sum_of(same, &Reading::reread).hits);
    if (is_mostly_missing(forced)) {
      gaps.push_back(fmt::format("{} only {} of {} tokens could be compared", part.where,
                                 forced.hits, forced.trials));
    } else if (is_mostly_missing({reread.hits, owed})) {
      gaps.push_back(
          fmt::format("{} only {} of {} tokens were read again", part.where, reread.hits, owed));
    }
  }
  // A context leaves out only the longest.
  const std::vector<Readings> rungs = by_rung(readings);
  for (const Readings& offered : by_rung(reference)) {
    const auto next = std::ranges::find_if(rungs, [&](const Readings& rung) {
      return rung.front().passage->rung >= offered.front().passage->rung;
    });
    if (next != rungs.end() && next->front().passage->rung > offered.front().passage->rung) {
      gaps.push_back(
          fmt::format("it refused the prompts of {}, and took longer ones", length_of(offered)));
    }
  }
  return gaps;
}

std::optional<Judgement> judge_broken_lists(int64_t count) {
  if (count == 0) {
    return std::nullopt;
  }
  return Judgement{
      .verdict = Verdict::fail,
      .summary = fmt::format("the logprobs of {} are not numbers, or no probabilities",
                             count_of(static_cast<size_t>(count), "token", "tokens")),
      .metrics = {{"not_numbers", static_cast<double>(count)}},
      .bounds = {{"not_numbers", {0, "no healthy model's logprobs are NaN, or over 0"}}}};
}

}  // namespace quantgate::drift
