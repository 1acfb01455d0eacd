#include "suites/audit.hpp"

#include <algorithm>

#include "core/statistics.hpp"
#include "suites/loops.hpp"

namespace quantgate {
namespace {

constexpr int64_t default_answer_budget = 2048;
constexpr std::string_view died_suffix = "/server-died";

}  // namespace

size_t most_tolerated(size_t replies) {
  size_t bad = 0;
  while (bad < replies && binomial_upper_tail({bad + 1, replies}, tolerated_rate) >= significance) {
    ++bad;
  }
  return bad;
}

int64_t Audit::answer_budget() const {
  // vLLM and SGLang refuse a request whose prompt and budget together overflow the context.
  const int64_t room = endpoint.context_tokens().value_or(4 * default_answer_budget) / 4;
  return max_tokens.value_or(std::clamp<int64_t>(room, 1, default_answer_budget));
}

Exchange ask(Audit& audit, Recorder& recorder, const std::string& key, ChatRequest request,
             const Json& expected) {
  request.reason_to_cancel = [suite_reason = request.reason_to_cancel, watch = LoopWatch()](
                                 const Reply& reply) mutable -> std::optional<std::string> {
    if (watch.is_looping(reply)) {
      return "it is looping";
    }
    return suite_reason ? suite_reason(reply) : std::nullopt;
  };
  const Json body = request.body(audit.endpoint.model());
  try {
    recorder.observe(key, [&] {
      return Json::Object{{"request", body},
                          {"expected", expected},
                          {"reply", to_json(audit.endpoint.chat(request))}};
    });
  } catch (const ServerDied& death) {
    // Under a key of its own, so that a resumed run sends the request again and keeps the finding.
    recorder.observe(key + std::string(died_suffix), [&] {
      return Json::Object{{"request", body}, {"message", death.what()}};
    });
    throw;
  }
  return exchange_at(recorder.observations(), key);
}

Exchange exchange_at(const Observations& observations, const std::string& key) {
  const Json& stored = observations.at(key);
  return {key, stored.at("request"), stored.at("expected"), reply_from_json(stored.at("reply"))};
}

std::vector<Exchange> exchanges_under(const Observations& observations, const std::string& prefix) {
  std::vector<Exchange> exchanges;
  for (const auto& [key, stored] : observations.under(prefix)) {
    if (!stored["reply"].is_null()) {
      exchanges.push_back(exchange_at(observations, key));
    }
  }
  return exchanges;
}

std::optional<Json> fatal_request_under(const Observations& observations,
                                        const std::string& prefix) {
  for (const auto& [key, stored] : observations.under(prefix)) {
    if (key.ends_with(died_suffix)) {
      return stored;
    }
  }
  return std::nullopt;
}

int64_t sampler_seed(Random random) {
  return 1 + static_cast<int64_t>(random.below(1'000'000'000));
}

}  // namespace quantgate
