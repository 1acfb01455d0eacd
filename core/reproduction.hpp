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
  int64_t failures = 0;  // of the smallest
  int64_t trials = 0;
  std::string expected;
  std::string actual;

  std::string script;      // "kernel" or "endpoint"; empty if none can run it
  std::string limitation;  // why none can, or what it cannot tell
  Json instructions;       // the script's case.json
  std::string tensors;     // a safetensors file
};

Json to_json(const Reproduction& reproduction);

// Throws UsageError if it is damaged.
std::optional<Reproduction> reproduction_of(const RunRecord& record, const CheckRow& check);

using ShrinkDeadline = std::chrono::steady_clock::time_point;

// It stops shrinking at the deadline. None: the check has no one case to show.
using Shrinker =
    std::function<std::optional<Reproduction>(const RunRecord&, const CheckRow&, ShrinkDeadline)>;

// Stores one for each of the first few causes. No verdict changes, whatever goes wrong. Returns
// whether any was stored.
bool add_reproductions(RunRecord& record, const Shrinker& shrink, std::chrono::seconds allowed);

}  // namespace quantgate
