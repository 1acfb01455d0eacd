#include "cli/audit_options.hpp"
#include "cli/live_audit.hpp"
#include "cli/run.hpp"
#include "core/errors.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

int audit(const Invocation& typed) {
  const std::optional<std::string> given_url = typed.given.text("url");
  if (!given_url && !typed.given.text("resume")) {
    throw UsageError("audit needs the server's URL; give one like http://localhost:8000");
  }
  Invocation invocation = typed;
  hide_secrets(invocation);
  refuse_to_overwrite(invocation.given, "pack");
  Run run("audit", std::move(invocation));
  const Options& options = run.options();
  LiveAudit live(given_url.value_or(options.text("url").value_or("")), options, typed.given);
  Audit& audit = live.audit;
  const std::vector<Suite> suites = all_suites(audit.options.packs);
  return run.execute(
      {.checks = judges_of(suites),
       .connect = [&] { return live.connect(); },
       .observe = [&](size_t i, Recorder& recorder) { suites[i].observe(audit, recorder); },
       .usual = usual_suites(audit),
       .announce =
           [&](const std::vector<size_t>& pending) {
             expect_suites(audit, pending);
             live.print_estimate();
           },
       .seconds_left = [&] { return audit.forecast.seconds_left(); }},
      live.shrinker());
}

}  // namespace

Command audit_command() {
  return {"audit",
          "Test one running OpenAI-compatible server",
          {"quantgate audit localhost:8000",
           "quantgate audit localhost:8000 --profile standard --expect kv_dtype=nvfp4",
           "quantgate audit localhost:8000 --request captured.json --repeat 50",
           "quantgate audit localhost:8000 --scenarios 1500 --context 8000",
           "quantgate audit localhost:8000 --pack mine.jsonl", "quantgate audit --resume run.json"},
          with_run_flags(with_shrink_flag(audit_flags())),
          audit};
}

}  // namespace quantgate
