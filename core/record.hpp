#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/evidence.hpp"
#include "core/expected_failures.hpp"
#include "core/json.hpp"
#include "core/observations.hpp"
#include "core/options.hpp"
#include "core/settings.hpp"
#include "core/verdict.hpp"

namespace quantgate {

// The largest value of a metric that passes, and where that figure comes from.
struct Bound {
  double limit = 0;
  std::string source;
};

// What a judge says.
struct Judgement {
  Verdict verdict = Verdict::error;
  std::string summary;  // one line that a person can act on
  Figures metrics;
  std::map<std::string, Bound> bounds;  // by metric
  Evidence evidence;
  std::string reach;  // what was tested, and what was not
};

struct CheckRow {
  std::string id;
  int64_t revision = 0;              // of the inputs: runs of different revisions do not pair up
  int64_t judge_revision = 0;        // of the judge that wrote `judgement`
  bool observed_in_full = false;     // every observation that it needs is in the record
  std::optional<std::string> error;  // what stopped this check alone
  Judgement judgement;
};

// In RunRecord::environment, of an audit on the server's own machine.
inline constexpr const char* served_model_key = "served_model";
inline constexpr const char* server_python_key = "server_python";

// The JSON form is described in docs/run-record.md.
struct RunRecord {
  std::string command;
  std::vector<std::string> arguments;  // as typed, less secrets
  Options options;
  int64_t seed = 0;
  std::string tool_version;
  std::string started_at;
  std::vector<std::string> resumed_at;
  std::map<std::string, std::string> environment;
  Settings target;
  std::vector<CheckRow> checks;
  Observations observations;
  std::optional<std::string> error;  // what stopped the run, unless it was interrupted
  std::vector<ExpectedFailure> expected_failures;
  std::map<std::string, std::string> made_from;  // a digest of each input, by its name
  std::string path;                              // where it is saved, which is not stored

  bool partial() const;
  Verdict verdict() const;
  std::string summary() const;
  std::string rerun_command(const CheckRow& check) const;
  std::string replay_command(const std::string& saved_case) const;
};

Json to_json(const Settings& settings);
Json to_json(const RunRecord& record);

// These throw DataError.
Settings settings_from_json(const Json& json);
RunRecord record_from_json(const Json& json);

// Throws UsageError.
RunRecord load_record(const std::string& path);

}  // namespace quantgate
