#include "gate/regrade.hpp"

#include "probes/probes.hpp"
#include "suites/suites.hpp"

namespace quantgate {

RunRecord regrade(RunRecord record) {
  std::vector<Check> checks = judges_of(all_probes());
  const std::vector<Check> suites = judges_of(all_suites());
  checks.insert(checks.end(), suites.begin(), suites.end());
  judge_record(record, checks);
  return record;
}

}  // namespace quantgate
