#include "commands/commands.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "suites/all_checks.hpp"

namespace quantgate {

RunRecord commands::audit(const Invocation& invocation) {
  if (!invocation.given.has(flag::url) && !invocation.given.has(flag::resume)) {
    throw UsageError("audit needs the server's URL; give one like http://localhost:8000");
  }
  Run run("audit", invocation);
  const Options options = run.options_with_secrets();
  LiveAudit live(options[flag::url].value_or(""), options);
  run.tie_to_server(options[flag::url].value_or(""));
  Audit& audit = live.audit;
  const std::vector<RunnableCheck> runnable = audit_checks(audit.options.packs);
  return run.execute(
      {.checks = judges_of(runnable),
       .connect = [&] { return live.connect(); },
       .observe = [&](size_t i, Recorder& recorder) { runnable[i].observe(audit, recorder); },
       .usual = usual_audit_checks(audit),
       .announce =
           [&](const std::vector<size_t>& pending) {
             expect_audit_checks(audit, pending);
             live.print_estimate();
           },
       .seconds_left = [&] { return audit.forecast.seconds_left(); }},
      live.shrinker());
}

}  // namespace quantgate
