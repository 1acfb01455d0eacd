// How often does the model break down on the user's own requests?

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runners/endpoint/ollama_api.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/breach.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/fork.hpp"

namespace quantgate {
namespace {

// Of many requests, a few that went wrong are each replayed as one alone is.
constexpr size_t most_retried = 3;
constexpr size_t retries = 20;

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

// Even runs are just as it was captured. Odd ones have a seed of ours, so that they differ even
// where the request pins its own.
Query query_of(const AuditClient& client, const std::string& name, size_t index, size_t run) {
  const CapturedRequest& captured = client.audit().options.captured.at(index);
  const Json& body = captured.body;
  const std::optional<int64_t> seed = sampling_field(body, "seed").if_integer();
  const bool is_as_captured = run % 2 == 0 && (run == 0 || !seed);
  return {name,
          {.max_tokens = budget_in(body),
           .seed = is_as_captured ? seed.value_or(0) : client.sampler_seed(name),
           .choices =
               static_cast<size_t>(std::clamp<int64_t>(body["n"].if_integer().value_or(1), 1, 128)),
           .seeded = !is_as_captured || seed.has_value(),
           .streamed =
               body["stream"].is_null() ? is_in_ollama_words(body) : body["stream"] == Json(true),
           .captured = body,
           .as_written = captured.as_written},
          Json::Object{{"captured", index}}};
}

size_t load_of(const Audit& audit) {
  int64_t tokens = 0;
  size_t most = 0;
  for (const CapturedRequest& one : audit.options.captured) {
    tokens = std::max(tokens, std::ssize(one.body.dump()) / 3 + budget_in(one.body));
    most = std::max(most, one.in_flight);
  }
  const bool is_as_captured =
      most > 0 && audit.options.captured.size() > 1 && !audit.options.concurrency;
  return is_as_captured ? std::min<size_t>(most, 256)
                        : audit.fitting_together(audit.load(), tokens);
}

// The worst of its choices.
Symptom symptom_of(const Exchange& exchange) {
  Symptom worst;
  for (const Reply* choice : exchange.reply.choices()) {
    const Symptom symptom = classify_strictly(*choice, exchange.request);
    worst = symptom.kind > worst.kind ? symptom : worst;
  }
  return worst;
}

// Each is a trial, since the rate of these very requests is the subject. But a server may give
// every unseeded run one seed, and then they are one.
EndingCounts endings_of(const std::vector<Exchange>& exchanges) {
  const auto is_unseeded = [](const Exchange& one) {
    return sampling_field(one.request, "seed").is_null();
  };
  std::map<std::string, std::set<std::string>> unseeded_texts;  // by request
  for (const Exchange& exchange : exchanges) {
    if (is_unseeded(exchange)) {
      unseeded_texts[exchange.expected.dump()].insert(exchange.reply.all_written());
    }
  }
  EndingCounts endings;
  for (const Exchange& exchange : exchanges) {
    const std::string request = exchange.expected.dump();
    const bool is_a_repeat = is_unseeded(exchange) && unseeded_texts.at(request).size() == 1;
    endings.add(symptom_of(exchange), exchange.key, is_a_repeat ? request : exchange.key);
  }
  return endings;
}

std::vector<Exchange> first_replies(const CheckResults& results) {
  std::vector<Exchange> all = results.exchanges();
  std::erase_if(all,
                [&](const Exchange& one) { return one.key.starts_with(results.key("again/")); });
  return all;
}

size_t requests_in(const CheckResults& results) {
  return results.at("plan")["requests"].if_integer().value_or(1);
}

RateLimit limit_of(const CheckResults& results) {
  RateLimit limit = loop_limit(
      results, audit_share::replay.level(requests_in(results) > 1 ? 1 + most_retried : 1));
  limit.is_bad = fails_the_client;
  return limit;
}

std::set<size_t> to_retry(const CheckResults& results) {
  const std::vector<Exchange> first = first_replies(results);
  std::set<size_t> indices;
  if (requests_in(results) == 1 || endings_of(first).verdict(limit_of(results)) == Verdict::fail) {
    return indices;
  }
  for (const Exchange& exchange : first) {
    if (indices.size() < most_retried && fails_the_client(symptom_of(exchange).kind)) {
      indices.insert(exchange.expected.at("captured").integer());
    }
  }
  return indices;
}

void observe_replay(AuditClient& client) {
  const Audit& audit = client.audit();
  const std::vector<CapturedRequest>& captured = audit.options.captured;
  const Json::Object plan{{"given", !captured.empty()},
                          {"repeat", audit.options.repeat},
                          {"requests", captured.size()}};
  if (!client.remember("plan", plan).at("given").boolean()) {
    return;
  }
  std::vector<Query> queries;
  for (size_t run = 0; run < audit.options.repeat; ++run) {
    const size_t first = queries.size();
    for (size_t i = 0; i < captured.size(); ++i) {
      queries.push_back(query_of(client, std::to_string(first + i), i, run));
      for (const size_t earlier : captured[i].after) {
        queries.back().after.push_back(std::to_string(first + earlier));
      }
    }
  }
  client.ask_all(queries, load_of(audit));
  for (const size_t index : to_retry(client)) {
    queries.clear();
    for (size_t run = 0; run < retries; ++run) {
      queries.push_back(query_of(client, fmt::format("again/{}/{}", index, run), index, run));
    }
    client.ask_all(queries, load_of(audit));
  }
}

Judgement judge_replay(const CheckResults& results) {
  if (!results.at("plan").at("given").boolean()) {
    return {Verdict::skipped, "there is nothing to replay; give --request FILE"};
  }
  const std::vector<Exchange> exchanges = first_replies(results);
  const EndingCounts endings = endings_of(exchanges);
  const RateLimit limit = limit_of(results);
  const size_t requests = requests_in(results);
  if (auto nan = judge_logprobs(exchanges); nan && !endings.fault(limit)) {
    return *nan;
  }
  Judgement judgement =
      judge_rate(endings, limit, requests * results.at("plan")["repeat"].if_integer().value_or(1),
                 "raise --repeat");
  for (const size_t index : to_retry(results)) {
    Judgement own = judge_rate(endings_of(results.exchanges(fmt::format("again/{}", index))), limit,
                               retries, "replay it alone, with a larger --repeat");
    own.summary = fmt::format("on request {} of {}, {}", index + 1, requests, own.summary);
    judgement = own.verdict > judgement.verdict ? own : judgement;
  }
  const size_t cut = endings.count(Ending::cut_short);
  judgement.reach = fmt::format(
      "Replay: {}, up to {} output tokens.{} Whether {} answers are right was not judged.",
      requests == 1 ? "this one request"
                    : fmt::format("these {} requests, {}", requests, Load(results).text()),
      longest_reply(exchanges),
      cut > 0 ? fmt::format(" {} of {} were cut short in mid-answer.", cut, endings.replies()) : "",
      requests == 1 ? "its" : "their");
  return judgement;
}

Cost cost_of_replay(const Audit& audit) {
  const auto times = static_cast<int64_t>(audit.options.repeat);
  Cost cost;
  for (const CapturedRequest& one : audit.options.captured) {
    cost.prompt_tokens += times * std::ssize(one.body.dump()) / 4;
    cost.output_tokens += times * std::min<int64_t>(budget_in(one.body), 1000);
  }
  return cost;
}

}  // namespace

std::vector<AuditCheck> replay_request() {
  return {{.id = "replay/request",
           .description = "Your own requests, as they were captured (--request)",
           .observe = observe_replay,
           .judge = judge_replay,
           .cost = cost_of_replay,
           .is_wanted = [](const Audit& audit) { return !audit.options.captured.empty(); },
           .counts_loops_itself = true}};
}

}  // namespace quantgate
