#include "probes/common/failure_alone.hpp"

#include <algorithm>

#include "core/findings.hpp"
#include "probes/common/finding.hpp"
#include "probes/shrink/lone_failure.hpp"
#include "runners/kernels/adapter/saved_cases.hpp"

namespace quantgate {
namespace {

constexpr const char* prefix = "alone";
constexpr ptrdiff_t enough_confirmed = 2;

std::string key_of(const std::string& id) {
  return std::string(prefix) + "/" + id;
}

bool check_fails(const Probe& probe, KernelBackend& backend, uint64_t seed) {
  Observations unkept;
  Recorder recorder(unkept, seed);
  probe.observe(backend, recorder);
  return probe.judge(unkept).verdict == Verdict::fail;
}

Json observe_alone(const Probe& probe, const std::string& saved_case, bool ran_first, uint64_t seed,
                   const Reopen& reopen) {
  Json::Object seen;
  try {
    const bool call_fails = !saved_case.empty() && fails_alone(reopen(), load_case(saved_case));
    if (!saved_case.empty()) {
      seen["call_fails"] = call_fails;
    }
    seen["check_fails"] = ran_first || call_fails || check_fails(probe, reopen(), seed);
  } catch (const CheckError& error) {
    seen["error"] = error.what();  // it shows nothing, and the failure stands
  }
  return seen;
}

}  // namespace

void try_failure_alone(const Probe& probe, bool ran_first, Recorder& recorder,
                       const Reopen& reopen) {
  const auto confirmed = std::ranges::count_if(
      recorder.observations().under(prefix),
      [](const auto& entry) { return entry.second["check_fails"] == Json(true); });
  if (confirmed >= enough_confirmed) {
    return;
  }
  Judgement judgement;
  try {
    judgement = probe.judge(recorder.observations());
  } catch (const DataError&) {
    return;  // the check is an error, and says so
  }
  const std::string saved_case = judgement.evidence.saved_case.value_or("");
  // Another hang would cost the whole timeout again.
  if (judgement.verdict == Verdict::fail && cause_of(judgement) != "hang"_cause &&
      (!ran_first || !saved_case.empty())) {
    recorder.observe(key_of(probe.id), [&] {
      return observe_alone(probe, saved_case, ran_first, recorder.seed(), reopen);
    });
  }
}

Probe told_of_failure_alone(Probe probe) {
  probe.judge = [judge = probe.judge, key = key_of(probe.id)](const Observations& observations) {
    Judgement judgement = judge(observations);
    const Json alone = observations.contains(key) ? observations.at(key) : Json();
    if (judgement.verdict != Verdict::fail) {
      return judgement;
    }
    if (alone["call_fails"] == Json(false)) {
      judgement.evidence.saved_case.reset();
    }
    if (alone["check_fails"] == Json(false)) {
      judgement.evidence.passes_alone = true;
      judgement.summary += "; run alone it passed, so it depends on earlier checks, or on chance";
    }
    return judgement;
  };
  return probe;
}

}  // namespace quantgate
