#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

using Lines = std::vector<std::string>;
using Figures = std::map<std::string, double>;

struct LeftOpen {
  std::string verdict;
  std::string summary;
};

struct ScaleMapShape {
  int64_t tokens = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
};

struct NeedlesAtDepth {
  double depth = 0;
  int64_t found = 0;
  int64_t asked = 0;
};

struct NeedlesAtLength {
  std::string length;
  std::vector<NeedlesAtDepth> depths;
};

struct DriftAtLength {
  int64_t prompt_tokens = 0;
  Figures figures;
};

struct SelfTestCell {
  std::string probe;
  std::string result;  // named, caught or passed
};

struct ArmRow {
  std::string name;
  std::string role;
  std::string verdict;
  std::optional<std::string> cause;
  std::optional<double> kl;
  std::optional<double> expected_kl;
  std::optional<double> capacity_gain;
  std::map<std::string, std::string> knobs;
  std::map<std::string, std::string> settings;
};

// How much of one mechanism's fingerprint a server carries. 1 is the fault as it was replayed.
struct FingerprintRow {
  std::string mechanism;
  double share = 0;
  double error = 0;      // the standard one
  double explained = 0;  // in nats a token
  bool is_named = false;
};

// A token's probability by each account.
struct MovedToken {
  std::string after;
  std::string token;
  double reference = 0;
  double twin = 0;
  double server = 0;
};

// What a judge shows for its verdict. A record has the parts that are set, under these names.
struct Evidence {
  // Why it failed. See core/findings.hpp.
  std::optional<std::string> cause;
  std::optional<std::string> symptom;
  std::optional<Lines> other_causes;
  std::optional<LeftOpen> left_open;
  std::optional<std::string> expected_failure;  // the user's reason
  std::optional<bool> unexpected_pass;
  std::optional<std::string> failed_easy_task;  // stored as failed_control

  // Text for any report.
  std::optional<Lines> table;
  std::optional<Lines> figure;  // unless there is a drawing
  std::optional<Lines> forks;   // stored as partings
  std::optional<Lines> warnings;
  std::optional<Lines> log_tail;
  std::optional<std::string> adapter_stderr;  // stored as stderr

  // How to see it again.
  std::optional<std::string> file;
  std::optional<std::string> case_name;  // stored as case
  std::optional<std::string> saved_case;
  std::optional<std::string> rerun_only;  // a glob, for a check that needs others before it
  std::optional<bool> passes_alone;
  std::optional<std::string> observation;  // the key of the reply that has the symptom
  std::optional<std::string> unit;         // that repeats there
  std::optional<int64_t> start;

  // Rows of the observations. Each of the first three has an "observation", and of the next two a
  // "cause".
  std::optional<Json::Array> leaks;
  std::optional<Json::Array> misses;
  std::optional<Json::Array> miscopies;
  std::optional<Json::Array> faults;
  std::optional<Json::Array> broken;
  std::optional<Json::Array> requests_in_flight;
  std::optional<Json::Array> scenarios;

  // What reports draw.
  std::optional<ScaleMapShape> shape;
  std::optional<std::vector<std::optional<int64_t>>> source_of_cell;  // none: lost
  std::optional<Json::Object> first_wrong_row;  // of the mask that `figure` is
  std::optional<std::vector<NeedlesAtLength>> by_depth;
  std::optional<std::vector<DriftAtLength>> by_length;
  std::optional<Figures> under_load;
  std::optional<std::vector<ArmRow>> arms;

  // Of reference/server.
  std::optional<std::vector<FingerprintRow>> fingerprints;
  std::optional<std::vector<MovedToken>> moved_tokens;
  std::optional<Json::Object> gap;  // the answer that shows it best, for a script

  // Of the self-test.
  std::optional<std::string> kernel;
  std::optional<std::string> planted_cause;
  std::optional<std::string> named_as;
  std::optional<std::vector<SelfTestCell>> probes;

  // Of drift/cost.
  std::optional<Lines> gaps;
  std::optional<bool> used_a_control;

  // For a person who opens the record. No code reads these.
  Json::Object details;
};

Json to_json(const Evidence& evidence);

// A part that is unknown, or of another type, is kept in `details`. Throws DataError.
Evidence evidence_from_json(const Json& json);

template <class T>
T or_none(const std::optional<T>& part) {
  return part.value_or(T());
}

}  // namespace quantgate
