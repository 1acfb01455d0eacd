#include "gate/regrade.hpp"

#include "gate/compare/checks.hpp"
#include "gate/matrix/arm_checks.hpp"
#include "gate/migration.hpp"
#include "probes/checkpoint/checks.hpp"
#include "probes/layers/served_layers.hpp"
#include "probes/probes.hpp"
#include "probes/replay.hpp"
#include "probes/self_test.hpp"
#include "suites/all_checks.hpp"
#include "suites/packs/packs.hpp"
#include "suites/packs/plan.hpp"
#include "suites/scan/scan.hpp"

namespace quantgate {
namespace {

std::vector<Check> listed_checks() {
  std::vector<Check> checks = judges_of(all_probes());
  for (const std::vector<Check>& more : {judges_of(self_test()),
                                         {replay_probe()},
                                         judges_of(layer_checks()),
                                         judges_of(checkpoint_checks()),
                                         judges_of(audit_checks())}) {
    checks.insert(checks.end(), more.begin(), more.end());
  }
  return checks;
}

std::optional<Check> check_for(const std::string& command, const std::string& id) {
  static const std::vector<Check> listed = listed_checks();
  if (command == "scan") {
    return scan_check(id);
  }
  if (command == "gate") {
    return gate_check(id);
  }
  if (command == "compare") {
    return comparison_check(id);
  }
  if (const Check* check = find_check(listed, id)) {
    return *check;
  }
  return id.starts_with(pack_prefix) ? std::optional(foreign_pack_check(id)) : std::nullopt;
}

RunRecord judged_again(RunRecord record) {
  std::vector<Check> checks;
  for (const CheckRow& row : record.checks) {
    if (std::optional<Check> check = check_for(record.command, row.id)) {
      checks.push_back(std::move(*check));
    }
  }
  judge_record(record, checks);
  return record;
}

}  // namespace

RunRecord regrade(RunRecord record) {
  for (auto& [key, stored] : record.observations.by_key) {
    if (record.command == "gate" && stored["run"].is_object()) {
      Json::Object members = stored.members();
      members["run"] = to_json(judged_again(migrated(record_from_json(stored["run"]))));
      stored = members;
    }
  }
  return judged_again(std::move(record));
}

}  // namespace quantgate
