#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "core/record.hpp"

// A failure made small, and written down so that a script can run it without quantgate.
namespace quantgate {

struct Reproduction {
  std::string original;  // the failing case's size, in words
  std::string smallest;
  std::string trigger;   // what the fault needs, as a bug report's title would say it; may be empty
  int64_t failures = 0;  // of the smallest
  int64_t trials = 0;
  std::string expected;
  std::string actual;

  std::string script;              // "kernel" or "endpoint"; empty if none can run it
  std::string limitation;          // why none can, or what it cannot tell
  Json instructions;               // the script's case.json
  std::string tensors;             // a safetensors file
  bool has_only_our_text = false;  // though the failure was on the user's
};

// The check whose requests are the user's own.
inline constexpr std::string_view captured_check_id = "replay/request";

Json to_json(const Reproduction& reproduction);

// Throws UsageError if it is damaged.
std::optional<Reproduction> reproduction_of(const RunRecord& record, const CheckRow& check);

// Puts a failure's trigger, if the record has one, ahead of its summary.
void lead_with_the_trigger(const Observations& observations, CheckRow& check);

using ShrinkDeadline = std::chrono::steady_clock::time_point;

// It stops shrinking at the deadline. None: the check has no one case to show.
using Shrinker =
    std::function<std::optional<Reproduction>(const RunRecord&, const CheckRow&, ShrinkDeadline)>;

// Stores one for each of the first few causes. No verdict changes, whatever goes wrong. Returns
// whether any was stored.
bool add_reproductions(RunRecord& record, const Shrinker& shrink, std::chrono::seconds allowed);

}  // namespace quantgate
