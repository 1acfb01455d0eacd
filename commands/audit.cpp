#include <algorithm>

#include "commands/commands.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/local_server.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "suites/all_checks.hpp"
#include "suites/reference_model/observing.hpp"

namespace quantgate {
namespace {

// Whoever says no more than where the server is gets all that this machine can tell of it.
Invocation with_what_is_here(Invocation invocation) {
  Options& given = invocation.given;
  const bool says_more = std::ranges::any_of(flags_of("audit"), [&](const Flag& flag) {
    return given.has(flag) && !flag.is(Flag::changes_on_resume) && flag.name != flag::url.name &&
           flag.name != flag::model.name;
  });
  if (!says_more && !given.has(flag::resume) && !invocation.server_is_ours &&
      ServerUrl(given[flag::url].value_or("")).is_loopback()) {
    given.set(flag::server_log, flag::log_to_be_found);
  }
  return invocation;
}

}  // namespace

RunRecord commands::audit(const Invocation& typed) {
  if (!typed.given.has(flag::url) && !typed.given.has(flag::resume)) {
    throw UsageError("audit needs the server's URL; give one like http://localhost:8000");
  }
  const Invocation invocation = with_what_is_here(typed);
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
    if (audit.has_no_server) {
      audit.settings = run.record().target;
      return audit.settings;
    }
    Settings settings = live.connect();
    if (audit.served_model) {
      run.note(served_model_key, *audit.served_model);
      run.note(server_python_key, python_of_server(ServerUrl(url)));
    }
    return settings;
  };
  const std::vector<RunnableCheck> runnable = audit_checks(audit.options.packs);
  return run.execute(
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
}

}  // namespace quantgate
