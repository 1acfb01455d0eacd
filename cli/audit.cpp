#include <algorithm>

#include "cli/run.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

// The record gets the URL without its credentials.
std::optional<ServerUrl> take_url(Invocation& invocation) {
  const std::optional<std::string> typed = invocation.given.text("url");
  if (!typed) {
    return std::nullopt;
  }
  const ServerUrl url(*typed);
  invocation.given.values["url"] = {url.shown()};
  std::replace(invocation.arguments.begin(), invocation.arguments.end(), *typed, url.shown());
  return url;
}

EndpointOptions endpoint_options(const Options& options) {
  EndpointOptions chosen{.model = options.text("model")};
  if (const auto variable = options.text("api-key-env")) {
    // Not quoted: a user who misread the flag has typed the key itself.
    if (environment_variable(*variable).empty()) {
      throw UsageError(
          "the variable that --api-key-env names is not set; export the key in it, "
          "and give the variable's name");
    }
    chosen.key_variable = *variable;
  }
  if (const auto seconds = options.integer("timeout")) {
    chosen.stall_timeout = std::chrono::seconds(*seconds);
  }
  return chosen;
}

int audit(const Invocation& typed) {
  Invocation invocation = typed;
  const std::optional<ServerUrl> given_url = take_url(invocation);
  if (!given_url && !invocation.given.text("resume")) {
    throw UsageError("audit needs the server's URL; give one like http://localhost:8000");
  }
  Run run("audit", std::move(invocation));
  const Options& options = run.options();
  const ServerUrl url = given_url ? *given_url : ServerUrl(options.text("url").value_or(""));
  Audit audit{Endpoint(url, endpoint_options(options)), options.integer("max-tokens"),
              options.integer("needle-tokens")};
  const std::vector<Suite> suites = all_suites();
  return run.execute(
      {.checks = judges_of(suites),
       .connect = [&] { return audit.endpoint.connect(); },
       .observe = [&](size_t i, Recorder& recorder) { suites[i].observe(audit, recorder); }});
}

}  // namespace

Command audit_command() {
  constexpr auto value = Flag::Takes::value;
  return {"audit",
          "Test one running OpenAI-compatible server",
          {"quantgate audit localhost:8000",
           "quantgate audit localhost:8000 --needle-tokens 30000 --out run.json",
           "quantgate audit --resume run.json"},
          with_run_flags({
              {"url", "URL", "host:port, with or without http:// and /v1"},
              {"--model", "NAME", "The model (default: the only one listed)"},
              {"--api-key-env", "VARIABLE", "Where the API key is (default OPENAI_API_KEY)"},
              {"--max-tokens",
               "N",
               "Budget of an answer, reasoning included (default 2048)",
               value,
               {{1, 1'000'000}}},
              {"--needle-tokens",
               "N",
               "Length of the needle prompts (default 3000)",
               value,
               {{256, 2'000'000}}},
              {"--timeout",
               "SECONDS",
               "Longest wait for the next token (default 300)",
               value,
               {{1, 86'400}}},
          }),
          audit};
}

}  // namespace quantgate
