#include "gate/regrade.hpp"

#include "probes/checkpoint/checks.hpp"
#include "probes/probes.hpp"
#include "probes/replay.hpp"
#include "probes/self_test.hpp"
#include "suites/scan.hpp"
#include "suites/suites.hpp"

namespace quantgate {

RunRecord regrade(RunRecord record) {
  std::vector<Check> checks = judges_of(all_probes());
  for (const std::vector<Check>& more : {judges_of(self_test()),
                                         {replay_probe()},
                                         judges_of(checkpoint_checks()),
                                         judges_of(all_suites())}) {
    checks.insert(checks.end(), more.begin(), more.end());
  }
  if (record.command == "scan") {
    checks.clear();
    for (const CheckRow& row : record.checks) {
      checks.push_back(scan_check(row.id));
    }
  }
  judge_record(record, checks);
  return record;
}

}  // namespace quantgate
