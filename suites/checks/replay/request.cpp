// How often does the model break down on the user's own request?

#include <fmt/core.h>

#include <algorithm>

#include "runners/endpoint/ollama_api.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"

namespace quantgate {
namespace {

// To the client that set the budget, a reply that spends it on reasoning is a failure too.
bool fails_the_client(Ending ending) {
  return ending >= Ending::budget_spent;
}

int64_t budget_in(const Json& request) {
  constexpr int64_t unlimited = 131072;  // not sent: it only bounds what is read
  const std::optional<int64_t> older = sampling_field(request, "max_tokens").if_integer();
  const int64_t budget = request["max_completion_tokens"].if_integer().value_or(older.value_or(0));
  return budget > 0 ? std::min<int64_t>(budget, 1'000'000) : unlimited;
}

void observe_replay(AuditClient& client) {
  const Audit& audit = client.audit();
  const Json& captured = audit.options.captured;
  const Json::Object plan{{"given", captured.is_object()}, {"repeat", audit.options.repeat}};
  if (!client.remember("plan", plan).at("given").boolean()) {
    return;
  }
  std::vector<Query> queries;
  for (size_t i = 0; i < audit.options.repeat; ++i) {
    const std::string name = std::to_string(i);
    queries.push_back({name,
                       {.max_tokens = budget_in(captured),
                        .seed = client.sampler_seed(name),
                        .captured = captured}});
  }
  const auto tokens = static_cast<int64_t>(captured.dump().size() / 3) + budget_in(captured);
  client.ask_all(queries, audit.fitting_together(audit.load(), tokens));
}

Judgement judge_replay(const CheckResults& results) {
  if (!results.at("plan").at("given").boolean()) {
    return {Verdict::skipped, "there is nothing to replay; give --request FILE"};
  }
  const std::vector<Exchange> exchanges = results.exchanges();
  EndingCounts endings;
  for (const Exchange& exchange : exchanges) {
    endings.add(exchange, exchange.key);  // the rate of this one request is the subject
  }
  RateLimit limit = loop_limit(results, audit_share::replay.level());
  limit.is_bad = fails_the_client;
  Judgement judgement = judge_rate(
      endings, limit, results.at("plan")["repeat"].if_integer().value_or(1), "raise --repeat");
  const size_t cut = endings.count(Ending::cut_short);
  judgement.reach = fmt::format(
      "Replay: this one request, up to {} output tokens.{} Whether its answers are right was not "
      "judged.",
      longest_reply(exchanges),
      cut > 0 ? fmt::format(" {} of {} were cut short in mid-answer.", cut, endings.replies())
              : "");
  return judgement;
}

}  // namespace

std::vector<AuditCheck> replay_request() {
  return {{.id = "replay/request",
           .description = "Your own request, over many seeds (--request)",
           .observe = observe_replay,
           .judge = judge_replay,
           .cost =
               [](const Audit& audit) {
                 const Json& captured = audit.options.captured;
                 const auto times =
                     static_cast<int64_t>(captured.is_object() ? audit.options.repeat : 0);
                 return Cost{times * static_cast<int64_t>(captured.dump().size() / 4),
                             times * std::min<int64_t>(budget_in(captured), 1000)};
               },
           .is_wanted = [](const Audit& audit) { return audit.options.captured.is_object(); },
           .counts_loops_itself = true}};
}

}  // namespace quantgate
