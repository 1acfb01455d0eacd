// How often does the model break down on tasks that provoke it?

#include <fmt/core.h>

#include <algorithm>

#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/provocations.hpp"

namespace quantgate {
namespace {

// One kind of task that always breaks is a fifth of the runs, which a short audit cannot show to be
// over the limit. This many out of as many shows that it is over half, at its level.
constexpr size_t runs_to_convict_a_kind = 13;

// A reply that is cut short of this had no room to begin a loop and to repeat it.
constexpr int64_t least_room_to_loop = 256;

struct Runs {
  size_t planned = 0;
  EndingCounts all;
  std::map<std::string_view, EndingCounts> by_kind;
  size_t without_room = 0;
  int64_t cut_at = 0;  // the longest of those
  int64_t longest = 0;
};

bool had_no_room(const Exchange& exchange, Ending ending) {
  return (ending == Ending::cut_short || ending == Ending::budget_spent) &&
         (tokens_reached(exchange) < least_room_to_loop || exchange.reply.text_bytes() == 0);
}

Runs runs_of(const CheckResults& results) {
  Runs runs{
      static_cast<size_t>(results.at(results.has("more") ? "more" : "plan").at("runs").integer())};
  for (const auto& [run, exchange] : run_endings(results, provoked_runs)) {
    // Runs that were added for one kind alone would bias the overall rate.
    if (run < runs.planned && had_no_room(exchange, runs.all.add(exchange))) {
      ++runs.without_room;
      runs.cut_at = std::max(runs.cut_at, tokens_reached(exchange));
    }
    // A kind has few prompts, and each is a real task: one that always breaks is a fault.
    runs.by_kind[kind_of_run(run)].add(exchange, exchange.key);
    runs.longest = std::max(runs.longest, tokens_reached(exchange));
  }
  return runs;
}

void observe_provoked(AuditClient& client) {
  const size_t planned = planned_runs(client.audit());
  client.remember("plan", Json::Object{{"runs", planned}});
  if (const size_t played = play_until_settled(client); played > planned) {
    client.remember("more", Json::Object{{"runs", played}});
  }
  Runs runs = runs_of(client);
  for (size_t run = runs.planned; run < runs_to_convict_a_kind * provocation_kinds.size(); ++run) {
    const EndingCounts& kind = runs.by_kind[kind_of_run(run)];
    if (kind.count(is_breakdown) == kind.replies() &&
        runs.all.verdict(provoked_limit(client)) != Verdict::fail) {
      play_runs(client, provoked_runs, {run}, first_budget(client.audit()));
      runs = runs_of(client);
    }
  }
}

Judgement judge_provoked(const CheckResults& results) {
  const Runs runs = runs_of(results);
  const RateLimit limit = provoked_limit(results);
  if (auto fault = runs.all.fault(limit)) {
    return *fault;
  }
  for (const auto& [kind, endings] : runs.by_kind) {
    if (auto fault = endings.fault({std::max(limit.rate, 0.5),
                                    audit_share::provoked_kinds.level(provocation_kinds.size())})) {
      fault->summary = fmt::format("on the {} task, {}", kind, fault->summary);
      return *fault;
    }
  }
  Judgement judgement =
      judge_rate(runs.all, limit, playable_runs(results, runs.planned), "try a longer --profile");
  if (judgement.verdict == Verdict::pass && 2 * runs.without_room > runs.all.replies()) {
    return {
        Verdict::skipped,
        fmt::format(
            "not tested: {} of {} replies were cut short at {} tokens, before a loop could show; "
            "it takes {} tokens of text, which --max-tokens, the context and the server must allow",
            runs.without_room, runs.all.replies(), runs.cut_at, least_room_to_loop)};
  }
  judgement.reach = fmt::format(
      "Loops: up to {} output tokens of {} kinds of task, with the production sampler.{}",
      runs.longest, runs.by_kind.size(),
      runs.by_kind.contains("tool-error") ? ""
                                          : " The server refuses tools, so they were not tested.");
  return judgement;
}

}  // namespace

std::vector<AuditCheck> loops_provoked() {
  return {{.id = "loops/provoked",
           .description = "Tasks that provoke loops do so no more than now and then",
           .observe = observe_provoked,
           .judge = judge_provoked,
           .cost =
               [](const Audit& audit) {
                 const auto runs = static_cast<int64_t>(planned_runs(audit));
                 return Cost{200 * runs, runs * std::min<int64_t>(first_budget(audit), 2000)};
               },
           .try_routes = try_provoking,
           .counts_loops_itself = true}};
}

}  // namespace quantgate
