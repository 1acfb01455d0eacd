#include <fmt/core.h>

#include "cli/audit_options.hpp"
#include "cli/run.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/endpoint/configuration.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

using Pairs = std::map<std::string, std::string>;

Settings connect(Audit& audit, const Options& options, const Pairs& expected) {
  Settings settings = audit.endpoint.connect();
  if (audit.gpus) {
    settings.merge(audit.gpus->begin());
  }
  check_expected(settings, expected);
  if (options.has("sampler")) {
    settings["sampler"] = {join(options.all("sampler"), " "), "the command line"};
  }
  audit.settings = with_declared(settings, options.pairs("declare", "kv_dtype=fp8"));
  audit.last_counters = audit.endpoint.counters();
  return settings;
}

void announce(Audit& audit, const std::vector<size_t>& pending) {
  constexpr double usual_rate = 60;
  for (const size_t index : pending) {
    expect_suite(audit, index);
  }
  const Cost cost = audit.forecast.left();
  print_note(fmt::format(
      "estimate: {} prompt and {} output tokens ({} at {:g} tokens/s), plus any reasoning",
      cost.prompt_tokens, cost.output_tokens,
      duration_text(static_cast<double>(cost.output_tokens) / usual_rate), usual_rate));
}

int audit(const Invocation& typed) {
  const std::optional<std::string> given_url = typed.given.text("url");
  if (!given_url && !typed.given.text("resume")) {
    throw UsageError("audit needs the server's URL; give one like http://localhost:8000");
  }
  Invocation invocation = typed;
  hide_secrets(invocation);
  Run run("audit", std::move(invocation));
  const Options& options = run.options();
  const Pairs expected = options.pairs("expect", "kv_dtype=nvfp4");
  check_expectable(expected);
  const ServerUrl url(given_url.value_or(options.text("url").value_or("")));
  const AuditOptions wanted = audit_options(options);
  Audit audit{Endpoint(url, endpoint_options(options, typed.given, wanted.captured)), wanted,
              gpu_watch(options, url)};
  const std::vector<Suite> suites = all_suites();
  return run.execute(
      {.checks = judges_of(suites),
       .connect = [&] { return connect(audit, options, expected); },
       .observe = [&](size_t i, Recorder& recorder) { suites[i].observe(audit, recorder); },
       .usual = usual_suites(audit),
       .announce = [&](const std::vector<size_t>& pending) { announce(audit, pending); },
       .seconds_left = [&] { return audit.forecast.seconds_left(); }});
}

}  // namespace

Command audit_command() {
  return {"audit",
          "Test one running OpenAI-compatible server",
          {"quantgate audit localhost:8000",
           "quantgate audit localhost:8000 --profile standard --expect kv_dtype=nvfp4",
           "quantgate audit localhost:8000 --request captured.json --repeat 50",
           "quantgate audit --resume run.json"},
          with_run_flags(audit_flags()),
          audit};
}

}  // namespace quantgate
