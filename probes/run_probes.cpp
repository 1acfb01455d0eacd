#include "probes/run_probes.hpp"

#include <algorithm>

#include "core/environment.hpp"

namespace quantgate {

RunRecord run_probes(KernelBackend& backend, const std::string& glob, int64_t seed, Depth depth) {
  const std::vector<Probe> probes = all_probes(depth);
  const std::vector<Check> checks = judges_of(probes);
  RunRecord record{.command = "probe",
                   .options = {{{"seed", {std::to_string(seed)}}}},
                   .seed = seed,
                   .tool_version = tool_version(),
                   .started_at = utc_now(),
                   .environment = describe_machine(),
                   .target = backend.describe(),
                   .checks = plan_checks(checks, {glob})};
  Recorder recorder(record.observations, seed);
  for (CheckRow& row : record.checks) {
    try {
      std::ranges::find(probes, row.id, &Probe::id)->observe(backend, recorder);
      row.observed_in_full = true;
    } catch (const CheckError& error) {
      row.error = error.what();
    }
  }
  judge_record(record, checks);
  return record;
}

}  // namespace quantgate
