#include "commands/commands.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "suites/all_checks.hpp"
#include "suites/reference_model/observing.hpp"

namespace quantgate {

RunRecord commands::audit(const Invocation& invocation) {
  if (!invocation.given.has(flag::url) && !invocation.given.has(flag::resume)) {
    throw UsageError("audit needs the server's URL; give one like http://localhost:8000");
  }
  Run run("audit", invocation);
  Options options = run.options_with_secrets();
  if (invocation.given[flag::score_later]) {
    options.set_all(flag::score_later, {});
  }
  const std::string url = options[flag::url].value_or("");
  LiveAudit live(url, options);
  Audit& audit = live.audit;
  audit.options.fills_cache |= invocation.server_is_ours;
  audit.has_no_server = reference_model::needs_only_scoring(run.record());
  if (!audit.has_no_server) {
    run.tie_to_server(url);
  }
  const auto connect = [&] {
    if (!audit.has_no_server) {
      return live.connect();
    }
    audit.settings = run.record().target;
    return audit.settings;
  };
  const std::vector<RunnableCheck> runnable = audit_checks(audit.options.packs);
  RunRecord record = run.execute(
      {.checks = judges_of(runnable),
       .connect = connect,
       .observe = [&](size_t i, Recorder& recorder) { runnable[i].observe(audit, recorder); },
       .usual = usual_audit_checks(audit),
       .announce =
           [&](const std::vector<size_t>& pending) {
             if (!audit.has_no_server) {
               expect_audit_checks(audit, pending);
               live.print_estimate();
             }
           },
       .seconds_left = [&] { return audit.forecast.seconds_left(); }},
      audit.has_no_server ? Shrinker() : live.shrinker());
  if (invocation.advise && !record.partial()) {
    invocation.advise(live.offer_of_a_reference());
  }
  return record;
}

}  // namespace quantgate
