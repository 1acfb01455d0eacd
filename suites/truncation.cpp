// Does the whole of the longest prompt reach the model? Engines cut either end without a word, and
// a proxy may still report every token. So a code stands at the very start, or at the very end.

#include <fmt/core.h>

#include <array>

#include "suites/recall.hpp"
#include "suites/suite.hpp"

namespace quantgate {
namespace {

constexpr size_t most_trials = 6;
constexpr std::array<const char*, 2> ends = {"start", "end"};

bool is_settled(const Recall& recall) {
  return recall.found.hits > recall.misses.size();
}

void observe(Asker& asker) {
  if (!ask_recall_control(asker, "control", make_two_ended)) {
    return;
  }
  Ruler ruler(asker);
  ruler.allow_for(asker.exchange("control/0-0"));
  const int64_t tokens = asker.audit().top_rung();
  asker.remember("plan", Json::Object{{"tokens", tokens}, {"sized_by_server", ruler.is_counted()}});
  for (size_t end = 0; end < ends.size(); ++end) {
    for (size_t i = 0; i < most_trials && !is_settled(Recall(asker.exchanges(ends.at(end)))); ++i) {
      const std::string name = fmt::format("{}/{}", ends.at(end), i);
      const auto depth = static_cast<double>(end);
      asker.ask(recall_query(asker, name,
                             make_two_ended(ruler.words_for(tokens), depth, asker.random(name)),
                             tokens, {{"depth", depth}}));
    }
  }
}

Judgement judge(const Seen& seen) {
  const std::vector<Exchange> controls = recall_control(seen, "control");
  if (auto weak = judge_recall_control(controls)) {
    return *weak;
  }
  const Recall start(seen.exchanges(ends[0]));
  const Recall end(seen.exchanges(ends[1]));
  const int64_t sent = seen.at("plan").at("tokens").integer();
  const int64_t counted =
      seen.at("plan").at("sized_by_server").boolean() ? start.prompt_tokens.value_or(sent) : sent;
  const auto is_lost = [&](const Recall& recall) {
    return recall.found.hits == 0 && recall.found.trials == most_trials;
  };
  const bool start_lost = is_lost(start) && end.found.hits > 0;
  const bool end_lost = is_lost(end) && start.found.hits > 0;
  Judgement judgement{
      .verdict = Verdict::fail,
      .summary = fmt::format("of about {} tokens, found {} codes at the start and {} at the end",
                             sent, start.score(), end.score()),
      .metrics = {{"sent_tokens", static_cast<double>(sent)},
                  {"prompt_tokens", static_cast<double>(counted)}},
      .evidence = {{"misses_at_start", start.misses}, {"misses_at_end", end.misses}}};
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
  } else if (start_lost || end_lost) {
    judgement.summary += fmt::format(
        ": {} of the prompt is dropped or out of the model's reach; check the server's context",
        part);
  } else if (is_settled(start) && is_settled(end)) {
    judgement.verdict = Verdict::pass;
  } else {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += start.unanswered + end.unanswered > 0
                             ? "; others ran out of budget first, so raise --max-tokens"
                             : ", which is not how a cut looks; see needle/recall";
  }
  return judgement;
}

}  // namespace

std::vector<SuiteRecipe> truncation_suites() {
  return {{.id = "needle/truncation",
           .description = "Both ends of the longest prompt reach the model",
           .observe = observe,
           .judge = judge,
           .cost = [](const Audit& audit) {
             return Cost{500 + 2 * audit.top_rung(), 140};
           }}};
}

}  // namespace quantgate
