#include "commands/commands.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "suites/packs/benchlocal/results.hpp"
#include "suites/packs/packs.hpp"

namespace quantgate {

RunRecord commands::import_results(const Invocation& invocation) {
  const std::optional<std::string> path = invocation.given[flag::results];
  if (!path) {
    throw UsageError("import needs a file; give the JSON that benchlocal's --save-json wrote");
  }
  benchlocal::ImportedResults imported = benchlocal::import_results(*path);
  std::vector<Check> checks;
  checks.reserve(imported.check_ids.size());
  for (const std::string& id : imported.check_ids) {
    checks.push_back(foreign_pack_check(id));
  }
  return Run("import", invocation)
      .conclude(checks, std::move(imported.observations), std::move(imported.target));
}

}  // namespace quantgate
