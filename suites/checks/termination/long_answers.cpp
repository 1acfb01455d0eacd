// Is a reply that spent its budget merely verbose, or does it never end? Its text cannot tell, so
// it is asked again with a budget that healthy reasoning does not outlast.

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/provocations.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

constexpr int64_t longest_healthy = 16384;
constexpr int64_t story_room = 8192;  // a client that allows less does not ask for long stories

bool is_unfinished(const Exchange& exchange) {
  const Ending ending = classify(exchange.reply, exchange.request).kind;
  return ending == Ending::budget_spent || ending == Ending::cut_short;
}

// 0: no retries.
int64_t retry_budget(const Audit& audit) {
  return std::max({audit.by_profile<int64_t>(0, 2 * longest_healthy, 2 * longest_healthy),
                   audit.options.client_max_tokens.value_or(-1) + 1,
                   audit.by_profile<int64_t>(0, 1, 1) * audit.options.max_tokens.value_or(0)});
}

// Breakdowns at each look of the provoked runs and after the retries; endless replies at two looks.
RateLimit limit_of(const CheckResults& results) {
  return loop_limit(results, audit_share::long_answers.level(provoked_looks + 3));
}

struct Lengths {
  EndingCounts ending_counts;
  std::vector<double> needed;  // by those that ended
  size_t never_ended = 0;      // in more tokens than healthy reasoning takes
  size_t untold = 0;           // unfinished, in fewer
  size_t capped = 0;           // of those, though their budget was larger
  size_t over_client = 0;
  size_t untold_for_client = 0;
  int64_t largest_budget = 0;
  int64_t longest = 0;

  void add(size_t run, const Exchange& exchange, std::optional<int64_t> client) {
    const Ending ending = ending_counts.add(exchange);
    const bool binds = client && (kind_of_run(run) != "story" || *client >= story_room);
    const int64_t reached = tokens_reached(exchange);
    largest_budget = std::max(largest_budget, exchange.budget());
    longest = std::max(longest, reached);
    if (ending <= Ending::forced) {
      needed.push_back(static_cast<double>(reached));
      over_client += binds && reached > *client ? 1 : 0;
    } else if (ending <= Ending::budget_spent) {
      ++(reached > longest_healthy ? never_ended : untold);
      capped += reached <= longest_healthy && exchange.budget() > longest_healthy ? 1 : 0;
      if (binds) {
        ++(reached >= *client ? over_client : untold_for_client);
      }
    }
  }

  std::string needs() const {
    if (needed.empty()) {
      return fmt::format("none of {} answers ended", ending_counts.replies());
    }
    const size_t forced = ending_counts.count(Ending::forced);
    return fmt::format(
        "{} of {} answers ended, needing a median of {:.0f} tokens and at most {:.0f}{}",
        needed.size(), ending_counts.replies(), median(needed),
        *std::max_element(needed.begin(), needed.end()),
        forced > 0 ? fmt::format(" ({} forced by the thinking budget)", forced) : "");
  }
};

Lengths lengths_of(const CheckResults& results) {
  const Json& plan = results.at("plan");
  std::map<size_t, Exchange> endings = run_endings(results, "retry");
  endings.merge(run_endings(results, provoked_runs));
  Lengths lengths;
  for (const auto& [run, exchange] : endings) {
    if (run < static_cast<size_t>(plan.at("runs").integer())) {
      lengths.add(run, exchange, plan.at("client_max_tokens").if_integer());
    }
  }
  return lengths;
}

void observe(AuditClient& client) {
  const Audit& audit = client.audit();
  const Json plan =
      client.remember("plan", Json::Object{{"runs", play_until_settled(client)},
                                           {"client_max_tokens", audit.options.client_max_tokens}});
  if (budget_for_runs(audit, retry_budget(audit)) <= first_budget(audit)) {
    return;
  }
  std::vector<size_t> unfinished;
  for (const auto& [run, exchange] : run_endings(client, provoked_runs)) {
    if (run < static_cast<size_t>(plan.at("runs").integer()) && is_unfinished(exchange)) {
      unfinished.push_back(run);
    }
  }
  std::vector<size_t> sample = unfinished;
  sample.resize(std::min<size_t>(sample.size(), audit.by_profile(5, 8, 20)));
  play_runs(client, "retry", sample, retry_budget(audit));

  // The rest cost much, and are followed only where they can change the verdict.
  const Lengths lengths = lengths_of(client);
  const bool has_failed = lengths.over_client > 0 ||
                          verdict_on_rate({lengths.never_ended, lengths.ending_counts.replies()},
                                          limit_of(client)) == Verdict::fail;
  if (!has_failed && (lengths.never_ended > 0 || lengths.untold_for_client > 0)) {
    play_runs(client, "retry", unfinished, retry_budget(audit));
  }
}

std::pair<Verdict, std::string> conclude(const Lengths& lengths, const Json& client,
                                         const RateLimit& limit) {
  const size_t runs = lengths.ending_counts.replies();
  const std::string endless =
      fmt::format("{} were still writing after {} tokens",
                  with_interval({lengths.never_ended, runs}), lengths.longest);
  if (verdict_on_rate({lengths.never_ended, runs}, limit) == Verdict::fail) {
    return {Verdict::fail, "replies never end: " + endless};
  }
  if (lengths.over_client > 0) {
    return {Verdict::fail, fmt::format("{} of {} answers need more than the client's {} tokens",
                                       lengths.over_client, runs, client.dump())};
  }
  // Once one is endless, so may any be that was not followed.
  if (lengths.never_ended > 0 &&
      verdict_on_rate({lengths.never_ended + lengths.untold, runs}, limit) != Verdict::pass) {
    return {Verdict::inconclusive, endless + ", too many to pass; try --profile full"};
  }
  if (lengths.untold_for_client > 0) {
    return {Verdict::inconclusive,
            "the context is too small to try the client's budget, or the server has a cap under "
            "it; lower --client-max-tokens"};
  }
  if (client.is_null() && lengths.capped > 0) {
    return {Verdict::skipped,
            fmt::format("not tested: the server cut {} short of the budget, and of the {} tokens "
                        "that healthy reasoning can take",
                        count_of(lengths.capped, "reply", "replies"), longest_healthy)};
  }
  if (client.is_null() && lengths.untold > 0 && lengths.largest_budget <= longest_healthy) {
    return {Verdict::skipped,
            fmt::format("not tested: {} still writing at {} tokens, and healthy reasoning can take "
                        "{}, which needs --profile standard and a larger context than that",
                        count_of(lengths.untold, "reply was", "replies were"), lengths.longest,
                        longest_healthy)};
  }
  if (lengths.needed.empty()) {
    return {Verdict::inconclusive, "see loops/provoked"};
  }
  return {Verdict::pass, lengths.never_ended > 0 ? endless : ""};
}

Judgement judge(const CheckResults& results) {
  const Lengths lengths = lengths_of(results);
  const RateLimit limit = limit_of(results);
  if (auto fault = lengths.ending_counts.fault(limit)) {
    return *fault;
  }
  const Json client = results.at("plan").at("client_max_tokens");
  const auto [verdict, why] = conclude(lengths, client, limit);
  if (verdict != Verdict::fail &&
      lengths.ending_counts.replies() <
          playable_runs(results, results.at("plan").at("runs").integer())) {
    throw DataError("some of its runs are missing");
  }
  Judgement judgement{
      .verdict = verdict,
      .summary = why.empty() ? lengths.needs() : why + "; " + lengths.needs(),
      .metrics = {{"never_ended", static_cast<double>(lengths.never_ended)},
                  {"unfinished", static_cast<double>(lengths.untold)},
                  {"forced", static_cast<double>(lengths.ending_counts.count(Ending::forced))},
                  {"over_client_budget", static_cast<double>(lengths.over_client)}},
      .reach = fmt::format("Long answers: replies of up to {} tokens.{}{}", lengths.longest,
                           lengths.untold > 0
                               ? fmt::format(" {} were not followed to their end.", lengths.untold)
                               : "",
                           client.if_integer().value_or(story_room) < story_room
                               ? " The story was not held to the client's budget."
                               : "")};
  lengths.ending_counts.hold(judgement, limit, "try a longer --profile");
  if (!lengths.needed.empty()) {
    judgement.metrics["tokens_needed"] =
        *std::max_element(lengths.needed.begin(), lengths.needed.end());
  }
  return judgement;
}

}  // namespace

std::vector<AuditCheck> termination_long_answers() {
  return {{.id = "termination/long-answers",
           .description = "Long answers end, and within the client's budget",
           .observe = observe,
           .judge = judge,
           .is_wanted =
               [](const Audit& audit) {
                 return audit.options.runs_the_profile() || audit.options.client_max_tokens;
               },
           .counts_loops_itself = true}};
}

}  // namespace quantgate
