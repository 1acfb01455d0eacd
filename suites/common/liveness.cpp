#include "suites/common/liveness.hpp"

#include <fmt/core.h>

#include "suites/common/route_trials.hpp"

namespace quantgate {
namespace {

constexpr std::string_view died_suffix = "/server-died";
constexpr size_t replica_tries = 6;
constexpr size_t log_lines_shown = 8;

// The sign that the second counters are another process's.
std::optional<std::string> sign_of_restart(const Json& before, const Json& after) {
  const auto in_both = [&](const char* name) {
    return !before[name].is_null() && !after[name].is_null();
  };
  if (in_both("boots") && after["boots"].number() > before["boots"].number()) {
    return "its log shows another boot";
  }
  if (in_both("started") && after["started"] != before["started"]) {
    return "its start time changed";
  }
  if (in_both("tokens") && after["tokens"].number() < before["tokens"].number()) {
    return "its count of tokens fell";
  }
  return std::nullopt;
}

// A resumed check keeps what its earlier attempts saw.
std::string unused_name(const AuditClient& client, std::string_view suffix) {
  for (size_t attempt = 0;; ++attempt) {
    if (std::string name = fmt::format("watch/{}{}", attempt, suffix); !client.has(name)) {
      return name;
    }
  }
}

void store_counters(AuditClient& client) {
  Audit& audit = client.audit();
  const Json before = audit.last_counters;
  Json::Object after = audit.endpoint.counters();
  // Behind a load balancer, another replica's counters look like a restart.
  for (size_t i = 0; i < replica_tries && sign_of_restart(before, after); ++i) {
    if (Json::Object again = audit.endpoint.counters(true); !again.empty()) {
      after = std::move(again);
    }
  }
  if (after.empty()) {
    return;
  }
  Json::Object watch{{"before", before}, {"after", after}};
  if (sign_of_restart(before, after)) {
    watch["log_tail"] = audit.endpoint.log_tail();
  }
  client.remember(unused_name(client, ""), watch);
  audit.last_counters = after;
}

Judgement failure_with_log(const std::string& summary, const Json& stored) {
  const Lines log = stored["log_tail"].is_null() ? Lines() : stored["log_tail"].texts();
  const auto shown = static_cast<ptrdiff_t>(std::min(log.size(), log_lines_shown));
  return {.verdict = Verdict::fail,
          .summary = summary,
          .evidence = {.figure = Lines(log.end() - shown, log.end()), .log_tail = log}};
}

}  // namespace

void observe_liveness(AuditClient& client, const std::function<void(AuditClient&)>& observe) {
  try {
    try_the_routes(client);
    observe(client);
  } catch (const ServerDied& death) {
    Json::Array requests;
    for (const Json& body : death.in_flight) {
      requests.push_back(abridged(body));
    }
    client.remember(unused_name(client, died_suffix),
                    Json::Object{{"requests", requests},
                                 {"message", death.what()},
                                 {"log_tail", client.audit().endpoint.log_tail()}});
    throw;
  } catch (const RequestFailed& failure) {
    client.remember(
        unused_name(client, "/failed-request"),
        Json::Object{{"request", abridged(failure.request)}, {"message", failure.what()}});
    store_counters(client);
    throw;
  } catch (const RunError&) {
    store_counters(client);  // a supervisor may have brought it back already
    throw;
  }
  store_counters(client);
}

std::optional<Judgement> judge_liveness(const CheckResults& results) {
  for (const auto& [key, stored] : results.observations().under(results.id())) {
    if (key.ends_with(died_suffix)) {
      Judgement judgement = failure_with_log(stored.at("message").text(), stored);
      judgement.evidence.requests_in_flight = stored.at("requests").items();
      return judgement;
    }
    if (const auto sign = sign_of_restart(stored["before"], stored["after"]);
        sign && key.find(watch_part) != std::string::npos) {
      return failure_with_log(
          fmt::format("the server restarted during valid requests: {}; read its log", *sign),
          stored);
    }
  }
  return std::nullopt;
}

}  // namespace quantgate
