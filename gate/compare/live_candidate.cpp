#include "gate/compare/live_candidate.hpp"

#include <algorithm>
#include <utility>

#include "gate/compare/audit_checks.hpp"
#include "gate/compare/checks.hpp"
#include "gate/compare/paired.hpp"
#include "gate/drift/checks.hpp"
#include "suites/common/liveness.hpp"
#include "suites/drift/recording.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate {
namespace {

std::optional<size_t> index_of(const std::vector<RunnableCheck>& checks, const std::string& id) {
  const auto found = std::ranges::find(checks, id, &Check::id);
  return found == checks.end() ? std::nullopt : std::optional<size_t>(found - checks.begin());
}

void stop_for(const std::string& id, Recorder& recorder) {
  recorder.observe(stopped_key, [&] { return id; });
}

}  // namespace

LiveCandidate::LiveCandidate(Audit& audit, Observations given, ComparedRun header, bool keeps_going)
    : audit_(audit),
      given_(std::move(given)),
      comparison_(RunComparison::read(given_)),
      header_(std::move(header)),
      keeps_going_(keeps_going),
      audit_checks_(audit_checks(audit.options.packs)) {
  // Each look grades every reply so far, so they come ever less often.
  audit.has_seen_enough = [this](const std::string&, const Observations& observations) {
    const size_t count = observations.by_key.size();
    if (keeps_going_ || count < next_look_) {
      return false;
    }
    next_look_ = count + count / 16;
    return packs_are_settled(observations);
  };
}

void LiveCandidate::prepare(const std::vector<std::string>& pending) {
  const int64_t room = audit_.longest_prompt();
  const Settings own = std::exchange(audit_.settings, comparison_.baseline.target);
  if (const int64_t rung = audit_.top_rung(); rung <= room) {
    audit_.options.needle_tokens = rung;
  }
  audit_.settings = own;
  for (const std::string& id : pending) {
    if (id == cost_id) {
      audit_.forecast.expect(id, drift::cost_of_replaying(audit_));
    } else if (const std::optional<size_t> index = index_of(audit_checks_, id)) {
      expect_audit_checks(audit_, {*index});
    }
  }
}

void LiveCandidate::observe(const Check& check, Recorder& recorder) {
  if (check.id == settings_id) {
    for (const auto& entry : given_.by_key) {
      recorder.observe(entry.first, [&] { return entry.second; });
    }
    header_.target = audit_.settings;
    recorder.observe(candidate_key, [&] { return to_json(header_); });
  } else if (check.id == cost_id) {
    observe_drift(recorder);
  } else if (audit_check(check.id)) {
    observe_audit_check(check, recorder);
  }
  audit_.forecast.finish(check.id);
}

// It runs after another failure too, since it may name the cause.
void LiveCandidate::observe_drift(Recorder& recorder) {
  const Observations& observations = recorder.observations();
  if (!why_outcomes_only(comparison_, read_candidate(observations)).empty()) {
    return;
  }
  const auto has_failed = [&] {
    return !keeps_going_ && worst_of_drift(observations) == Verdict::fail;
  };
  AuditClient client(audit_, recorder, cost_id);
  observe_liveness(client,
                   [&](AuditClient& live) { drift::replay_reference_answers(live, has_failed); });
  if (has_failed()) {
    stop_for(all_of_drift, recorder);
  }
}

void LiveCandidate::observe_audit_check(const Check& check, Recorder& recorder) {
  const Observations& observations = recorder.observations();
  const auto leave_out = [&](const std::string& reason, bool is_needless) {
    recorder.observe(not_run_key(check.id), [&] {
      return Json::Object{{"reason", reason}, {"is_needless", is_needless}};
    });
  };
  if (observations.contains(stopped_key)) {
    leave_out(
        observations.at(stopped_key).text() + " has failed already; --keep-going runs the rest",
        true);
    return;
  }
  const std::optional<size_t> index = index_of(audit_checks_, check.id);
  if (!index) {
    leave_out("its pack was not given; add --pack FILE", false);
    return;
  }
  audit_checks_[*index].observe(audit_, recorder);
  if (keeps_going_) {
    return;
  }
  if (check.id.starts_with(pack_prefix) && packs_are_settled(observations)) {
    stop_for("paired/packs", recorder);
  } else if (check.judge(observations).verdict == Verdict::fail) {
    stop_for(check.id, recorder);
  }
}

std::vector<std::string> cheapest_first(std::vector<std::string> ids, Audit& audit,
                                        const Settings& baseline) {
  const std::vector<RunnableCheck> checks = audit_checks(audit.options.packs);
  const Settings own = std::exchange(audit.settings, baseline);
  std::map<std::string, int64_t> prices;
  for (const std::string& id : ids) {
    const std::optional<size_t> index = index_of(checks, id);
    const Cost cost = index ? cost_of_audit_check(audit, *index) : Cost();
    const int64_t price = cost.output_tokens + cost.prompt_tokens / 10;
    // One that asks nothing reads what the others did.
    prices[id] = price > 0 ? price : INT64_MAX;
  }
  audit.settings = own;
  std::ranges::stable_sort(ids, {}, [&](const std::string& id) { return prices.at(id); });
  return ids;
}

}  // namespace quantgate
