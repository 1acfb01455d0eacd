#include "cli/command.hpp"
#include "cli/output.hpp"
#include "core/errors.hpp"
#include "gate/regrade.hpp"

namespace quantgate {
namespace {

int report(const Invocation& invocation) {
  Options given = invocation.given;
  const std::optional<std::string> path = given.text("run");
  if (!path) {
    throw UsageError("report needs a run record; give a file that --out wrote");
  }
  RunRecord record = load_record(*path);
  if (given.has("regrade")) {
    record = regrade(std::move(record));
  }
  print_record(record, take_style(given));
  return exit_code(record.verdict());
}

}  // namespace

Command report_command() {
  return {"report",
          "Show a saved run, and exit as it did",
          {"quantgate report run.json", "quantgate report run.json --regrade --json"},
          {{"run", "FILE", "A run record"},
           {"--regrade", "", "Judge the stored observations again", Flag::Takes::nothing},
           {"--verbose", "", "List every check, in place of tables", Flag::Takes::nothing},
           {"--json", "", "Print the run record instead", Flag::Takes::nothing}},
          report};
}

}  // namespace quantgate
