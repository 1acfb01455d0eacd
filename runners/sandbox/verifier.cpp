#include "runners/sandbox/verifier.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/environment.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::chrono::seconds health_timeout{10};
constexpr std::chrono::seconds verdict_timeout{900};  // one may hold an agent's whole run

}  // namespace

Verifier::Verifier(const std::string& url, const Endpoint& endpoint)
    : url_(url), endpoint_(endpoint) {}

std::string Verifier::answer_to(const std::string& route, HttpRequest request) {
  request.url = url_.at_root(route);
  const HttpResponse response = client_.send(std::move(request));
  const FailureExplainer& explain = endpoint_.connection().explain();
  if (response.succeeded()) {
    return explain.secrets.redact_long_ones(response.body);
  }
  throw CheckError(fmt::format(
      "the sandbox failed on {} ({}); check --sandbox-url, and the container's log", route,
      response.transport == HttpResponse::Transport::ok
          ? fmt::format("HTTP {}: {}", response.status,
                        explain.quote(error_message_in(response.body)))
          : explain.quote(response.transport_detail)));
}

void Verifier::check_health() {
  answer_to("/health", {.stall_timeout = health_timeout});
}

Json Verifier::post(const std::string& route, const Json& body) {
  const std::string answer = answer_to(
      route,
      {.headers = {"Content-Type: application/json"},
       .body = body.dump(),
       .stall_timeout = endpoint_.options().connection.stall_timeout.value_or(verdict_timeout)});
  try {
    return Json::parse(with_null_for_python_floats(answer));
  } catch (const DataError& error) {
    throw CheckError(fmt::format("the sandbox's answer to {} is unusable ({}); check --sandbox-url",
                                 route, error.what()));
  }
}

Json::Object Verifier::way_to_the_model() const {
  const ServerUrl& server = endpoint_.connection().url();
  std::string address = server.shown();
  if (server.is_loopback()) {
    RE2::Replace(&address, R"(://(?:\[[^\]]*\]|[^:/]*))", "://host.docker.internal");
  }
  const std::string key(trim(environment_variable(endpoint_.options().connection.key_variable)));
  return {{"model_endpoint", address},
          {"model_name", endpoint_.phrasing().model},
          {"model_api_key", key.empty() ? "none" : key}};
}

}  // namespace quantgate
