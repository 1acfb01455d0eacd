#include "suites/packs/packs.hpp"

#include "suites/packs/benchlocal/running.hpp"
#include "suites/packs/built_in.hpp"
#include "suites/packs/fitness.hpp"
#include "suites/packs/score.hpp"

namespace quantgate {
namespace {

AuditCheck pack_check(const std::string& name, const std::string& description) {
  return {.id = std::string(pack_prefix) + name,
          .description = description,
          .judge = judge_pack,
          .is_wanted = [](const Audit& audit) { return audit.options.packs.wanted; },
          .counts_loops_itself = true,
          .is_pack = true};
}

}  // namespace

std::vector<AuditCheck> own_pack_checks(const PackOptions& options) {
  std::vector<AuditCheck> checks;
  for (const benchlocal::PackFile& pack : options.files) {
    checks.push_back(pack_check(pack.name, "A pack in benchlocal's format"));
    checks.back().observe = [pack](AuditClient& client) { benchlocal::observe_pack(client, pack); };
    checks.back().cost = [pack](const Audit& audit) { return benchlocal::cost_of(audit, pack); };
  }
  return checks;
}

std::vector<AuditCheck> pack_checks() {
  std::vector<AuditCheck> checks;
  for (const BuiltInPack& pack : built_in_packs()) {
    checks.push_back(pack_check(pack.name, pack.description));
    checks.back().observe = [&pack](AuditClient& client) { observe_built_in(client, pack); };
    checks.back().cost = [&pack](const Audit& audit) { return cost_of(audit, pack); };
    checks.back().revision = pack.revision;
    if (pack.needs == BuiltInPack::Needs::tools) {
      checks.back().try_routes = [](AuditClient& client) {
        client.obstacle("tool-calls", [&] { return tools_problem(client).value_or(""); });
      };
    }
  }
  return checks;
}

Check foreign_pack_check(const std::string& id) {
  return check_of(pack_check(id.substr(pack_prefix.size()), ""));
}

}  // namespace quantgate
