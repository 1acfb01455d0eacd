#include "probes/common/idle_flags.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "probes/faults/planted_faults.hpp"
#include "runners/kernels/adapter/declaration.hpp"

namespace quantgate {
namespace {

// An empty format is any.
bool has_run(const RunRecord& record, const CheckRow& row, std::string_view operation,
             std::string_view format = "") {
  // A probe is inconclusive only where it was asked for and skipped.
  if (row.judgement.verdict == Verdict::skipped || row.judgement.verdict == Verdict::inconclusive) {
    return false;
  }
  std::string id = row.id;
  if (id == "replay") {
    for (const Json& seen : record.observations.at(row.id)["cases"].items_or_none()) {
      id = seen["kernel"].text_or("");
    }
  }
  const std::vector<std::string> parts = split(id, '/');
  const bool in_a_pair = operation == "kv-write" || operation == "attention";
  return parts.size() > 1 && (parts[0] == operation || (in_a_pair && parts[0] == "kv-pair")) &&
         (format.empty() || parts[1] == format);
}

bool any_has_run(const RunRecord& record, std::string_view operation,
                 std::string_view format = "") {
  return std::ranges::any_of(
      record.checks, [&](const CheckRow& row) { return has_run(record, row, operation, format); });
}

// An adapter lists the kernels in use as OPERATION/FORMATS: "NAME (DEVICE), ENTRY".
bool was_probed(const RunRecord& record, const KernelChoice& choice) {
  return std::ranges::any_of(record.target, [&](const auto& entry) {
    const std::vector<std::string> key = split(entry.first, '/');
    const std::string& kernel = entry.second.value;
    const bool named = kernel == choice.name || kernel.starts_with(choice.name + " (") ||
                       kernel.starts_with(choice.name + ", ");
    return named && key.size() == 2 && (choice.operation.empty() || choice.operation == key[0]) &&
           std::ranges::any_of(split(key[1], ','), [&](const std::string& format) {
             return any_has_run(record, key[0], format);
           });
  });
}

bool was_caught(const RunRecord& record, const std::string& name) {
  const auto fault = std::ranges::find(planted_faults(), name, &PlantedFault::name);
  return fault != planted_faults().end() &&
         std::ranges::any_of(record.checks, [&](const CheckRow& row) {
           return row.judgement.evidence.expected_failure.has_value() &&
                  (row.id == "replay" || has_run(record, row, fault->operation()));
         });
}

}  // namespace

std::optional<std::string> find_idle_flag(const RunRecord& record) {
  for (const std::string& kernel : record.options[flag::kernel]) {
    if (!was_probed(record, KernelChoice(kernel))) {
      return fmt::format(
          "no check ran --kernel {}; see why its checks were skipped, widen --only, or drop the "
          "flag",
          kernel);
    }
  }
  if (record.options.has(flag::writer) && !any_has_run(record, "kv-write")) {
    return "no check ran the writer of --writer; see why its checks were skipped, widen --only, or "
           "drop the flag";
  }
  if (const auto fault = record.options[flag::plant]; fault && !was_caught(record, *fault)) {
    return fmt::format(
        "no check caught --plant {0}; widen --only, or see what catches it with `quantgate probe "
        "--self-test --only self-test/{0}`",
        *fault);
  }
  return std::nullopt;
}

}  // namespace quantgate
