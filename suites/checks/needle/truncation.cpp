// Does the whole of the longest prompt reach the model? Engines cut either end without a word, and
// a proxy may still report every token. So a code stands at the very start, or at the very end.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "suites/audit_check.hpp"
#include "suites/common/alarm_budget.hpp"
#include "suites/common/recall.hpp"

namespace quantgate {
namespace {

constexpr size_t usual_trials = 6;
constexpr size_t trials_to_convict = 10;
constexpr std::array<const char*, 2> ends = {"start", "end"};

bool is_settled(const Recall& recall) {
  return recall.found.hits > recall.misses.size();
}

bool seems_lost(const Recall& own, const Recall& other) {
  return own.found.hits == 0 && own.found.trials >= usual_trials && other.found.hits > 0;
}

// The fewest tokens that the server counted, or else those that were sent.
int64_t counted_tokens(const CheckResults& results, const Recall& start, const Recall& end) {
  const int64_t sent = results.at("plan").at("tokens").integer();
  const int64_t fewest =
      std::min(start.prompt_tokens.value_or(INT64_MAX), end.prompt_tokens.value_or(INT64_MAX));
  return results.at("plan").at("sized_by_server").boolean() && fewest < INT64_MAX ? fewest : sent;
}

void observe(AuditClient& client) {
  if (!ask_easy_task(client, "control", make_two_ended)) {
    return;
  }
  PromptSizer sizer(client);
  sizer.allow_for(client.exchange("control/0-0"));
  const int64_t tokens = client.audit().top_rung();
  client.remember("plan",
                  Json::Object{{"tokens", tokens}, {"sized_by_server", sizer.is_counted()}});
  const auto recall_at = [&](size_t end) { return Recall(client.exchanges(ends.at(end))); };
  const auto ask = [&](size_t end, size_t trial) {
    const std::string name = fmt::format("{}/{}", ends.at(end), trial);
    const auto depth = static_cast<double>(end);
    client.ask(recall_query(client, name,
                            make_two_ended(sizer.words_for(tokens), depth, client.random(name)),
                            tokens, {{"depth", depth}}));
  };
  for (size_t end = 0; end < ends.size(); ++end) {
    for (size_t trial = 0; trial < usual_trials && !is_settled(recall_at(end)); ++trial) {
      ask(end, trial);
    }
  }
  // A model that is weak at this length may miss one end by chance, so both are asked as often.
  const auto is_in_doubt = [&] {
    const Recall start = recall_at(0);
    const Recall end = recall_at(1);
    return (seems_lost(start, end) || seems_lost(end, start)) &&
           !was_cut(counted_tokens(client, start, end), tokens);
  };
  for (size_t trial = 0; trial < trials_to_convict && is_in_doubt(); ++trial) {
    ask(0, trial);
    ask(1, trial);
  }
}

Judgement judge(const CheckResults& results) {
  const std::vector<Exchange> easy_replies = easy_task_replies(results, "control");
  if (auto weak = judge_easy_task(easy_replies)) {
    return *weak;
  }
  const Recall start(results.exchanges(ends[0]));
  const Recall end(results.exchanges(ends[1]));
  const int64_t sent = results.at("plan").at("tokens").integer();
  const int64_t counted = counted_tokens(results, start, end);
  const bool start_lost = seems_lost(start, end);
  const bool end_lost = seems_lost(end, start);
  const double p_value =
      std::min(fisher_less(start.found, end.found), fisher_less(end.found, start.found));
  Judgement judgement{
      .verdict = Verdict::fail,
      .summary = fmt::format("of about {} tokens, found {} codes at the start and {} at the end",
                             sent, start.score(), end.score()),
      .metrics = {{"sent_tokens", static_cast<double>(sent)},
                  {"prompt_tokens", static_cast<double>(counted)}},
      .evidence = {.details = {{"misses_at_start", start.misses}, {"misses_at_end", end.misses}}}};
  const char* part = "part";
  if (start_lost || end_lost) {
    part = start_lost ? "the start" : "the end";
  } else if (is_settled(start) && is_settled(end)) {
    part = "the middle";
  }
  if (was_cut(counted, sent)) {
    judgement.summary += fmt::format(
        ", and the server counted {}: it silently drops {} of the prompt; raise its context",
        counted, part);
  } else if ((start_lost || end_lost) && p_value < audit_share::truncation.level(ends.size())) {
    judgement.summary += fmt::format(
        ": {} of the prompt is dropped or out of the model's reach; check the server's context",
        part);
  } else if (is_settled(start) && is_settled(end)) {
    judgement.verdict = Verdict::pass;
    if (const size_t unanswered = start.unanswered + end.unanswered; unanswered > 0) {
      judgement.summary += fmt::format("; {} more ran out of budget first", unanswered);
    }
  } else {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += start.unanswered + end.unanswered > 0
                             ? "; others ran out of budget first, so raise --max-tokens"
                             : ", which is not how a cut looks; see needle/recall";
  }
  return judgement;
}

}  // namespace

std::vector<AuditCheck> needle_truncation() {
  return {{.id = "needle/truncation",
           .description = "Both ends of the longest prompt reach the model",
           .observe = observe,
           .judge = judge,
           .cost = [](const Audit& audit) {
             return Cost{500 + 2 * audit.top_rung(), 140};
           }}};
}

}  // namespace quantgate
