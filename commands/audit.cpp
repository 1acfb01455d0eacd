#include "commands/common/audit_options.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "suites/all_checks.hpp"

namespace quantgate {
namespace {

int audit(const Invocation& invocation) {
  if (!invocation.given.has("url") && !invocation.given.has("resume")) {
    throw UsageError("audit needs the server's URL; give one like http://localhost:8000");
  }
  Run run("audit", invocation);
  const Options options = run.options_with_secrets();
  LiveAudit live(options.text("url").value_or(""), options);
  run.tie_to_server(options.text("url").value_or(""));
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
          audit,
          audit_choices()};
}

}  // namespace quantgate
