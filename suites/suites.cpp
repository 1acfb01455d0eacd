#include "suites/suites.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "suites/loops.hpp"

namespace quantgate {
namespace {

std::optional<Judgement> judge_loops(const std::vector<Exchange>& exchanges) {
  size_t loops = 0;
  size_t floods = 0;
  std::optional<Loop> example;
  std::string example_key;
  for (const Exchange& exchange : exchanges) {
    const std::optional<Loop> loop = find_loop(exchange.reply);
    if (!loop) {
      continue;
    }
    const bool flood = loop->kind == Loop::Kind::flood;
    if (!example || (flood && floods == 0)) {
      example = loop;
      example_key = exchange.key;
    }
    ++loops;
    floods += flood ? 1 : 0;
  }
  const size_t tolerated = most_tolerated(exchanges.size());
  if (floods == 0 && loops <= tolerated) {
    return std::nullopt;
  }
  return Judgement{
      .verdict = Verdict::fail,
      .summary = fmt::format(R"(the model loops in {} of {}: one repeats "{}" {} times)", loops,
                             count_of(exchanges.size(), "reply", "replies"),
                             printable(excerpt(example->unit, 60)), example->repeats),
      .metrics = {{"loops", static_cast<double>(loops)}, {"floods", static_cast<double>(floods)}},
      .bounds = {{"loops",
                  {static_cast<double>(tolerated),
                   fmt::format("more shows a loop rate over {:g}% at p < {}", 100 * tolerated_rate,
                               significance)}},
                 {"floods", {0, "no healthy model repeats a few bytes to the end of its budget"}}},
      .evidence = {{"observation", example_key}, {"unit", example->unit}}};
}

Suite guarded(Suite suite) {
  suite.judge = [id = suite.id, judge = suite.judge](const Observations& observations) {
    if (const auto fatal = fatal_request_under(observations, id)) {
      return Judgement{.verdict = Verdict::fail,
                       .summary = fatal->at("message").text(),
                       .evidence = {{"request_in_flight", fatal->at("request")}}};
    }
    const std::optional<Judgement> looping = judge_loops(exchanges_under(observations, id));
    return looping ? *looping : judge(observations);
  };
  return suite;
}

}  // namespace

std::vector<Suite> all_suites() {
  return {
      guarded(termination_suite()),
      guarded(greedy_determinism_suite()),
      guarded(seeded_determinism_suite()),
      guarded(needle_suite()),
  };
}

}  // namespace quantgate
