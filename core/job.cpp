#include "core/job.hpp"

#include <fmt/core.h>

#include "core/errors.hpp"
#include "core/interrupt.hpp"

namespace quantgate {
namespace {

// Results from two configurations must never share one verdict.
void refuse_changed_target(const Settings& before, const Settings& now) {
  for (const auto& [name, was] : before) {
    const Setting is = now.contains(name) ? now.at(name) : Setting::unknown();
    if (was.known() && was.value != is.value && !is.varies_by_boot &&
        !(was.value == "auto" && describes(now, name, was.value))) {
      throw UsageError(fmt::format(
          "cannot resume: {} was {} and is now {}; restore it, or start a run with another --out",
          name, was.value, is.value));
    }
  }
}

void refuse_unknown_checks(const Job& job, const RunRecord& record) {
  for (const CheckRow& row : record.checks) {
    const Check* check = find_check(job.checks, row.id);
    if (check == nullptr || !check->reads(row.revision)) {
      throw UsageError(
          fmt::format("cannot resume: {} has changed since quantgate {}; finish the "
                      "run with that version, or start one with another --out",
                      row.id, record.tool_version));
    }
  }
}

void observe_the_rest(const Job& job, RunRecord& record, RunFile& file,
                      const std::function<void(const Progress&)>& on_progress) {
  const Settings target = job.connect();
  if (!record.observations.by_key.empty()) {
    refuse_changed_target(record.target, target);
  }
  record.target = target;
  file.log_target(target);
  if (job.announce) {
    std::vector<size_t> pending;
    for (const CheckRow& row : record.checks) {
      if (!row.observed_in_full) {
        pending.push_back(find_check(job.checks, row.id) - job.checks.data());
      }
    }
    job.announce(pending);
  }

  for (size_t i = 0; i < record.checks.size(); ++i) {
    CheckRow& row = record.checks[i];
    if (row.observed_in_full) {
      continue;
    }
    Progress progress{i + 1, record.checks.size(), row.id};
    on_progress(progress);
    Recorder recorder(record.observations, record.seed,
                      [&](const std::string& key, const Json& data) {
                        file.log_observation(key, data);
                        ++progress.observations;
                        on_progress(progress);
                      });
    recorder.on_progress = [&](double share) {
      if (const int percent = static_cast<int>(100 * share); percent != progress.percent) {
        progress.percent = percent;
        on_progress(progress);
      }
    };
    try {
      const Check* check = find_check(job.checks, row.id);
      row.revision = check->revision;
      job.observe(check - job.checks.data(), recorder);
      file.log_observed_in_full(row.id);
      row.observed_in_full = true;
    } catch (const CheckError& error) {
      row.error = progress.error = error.what();
      on_progress(progress);
    }
  }
}

}  // namespace

void run_job(const Job& job, RunRecord& record, RunFile& file,
             const std::function<void(const Progress&)>& on_progress) {
  refuse_unknown_checks(job, record);
  record.error.reset();
  for (CheckRow& row : record.checks) {
    row.error.reset();
  }
  judge_record(record, job.checks);
  if (record.partial()) {
    file.begin(record);
    try {
      observe_the_rest(job, record, file, on_progress);
    } catch (const RunError& error) {
      record.error = error.what();
    } catch (const Interrupted&) {
      // The unfinished rows are what marks the record as partial.
    }
    judge_record(record, job.checks);
  }
  if (job.left_undone && !record.partial() && record.verdict() <= Verdict::inconclusive) {
    record.error = job.left_undone(record);
    judge_record(record, job.checks);  // beside an error, a skipped check stays so
  }
  file.finish(record);
}

}  // namespace quantgate
