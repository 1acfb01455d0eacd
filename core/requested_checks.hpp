#pragma once

#include <string>
#include <vector>

#include "core/check.hpp"
#include "core/flags.hpp"

// What a flag asks for is run, and gives a result.
namespace quantgate {

std::vector<std::string> ids_of(const std::vector<CheckRow>& rows);

// The flags in `options` that act on none of these checks. Each wants the first of its own.
std::vector<Flag> idle_flags(const std::string& command, const Options& options,
                             const std::vector<std::string>& check_ids);

// The checks of --only, or else the `usual` ones, and those that any other flag asks for. Throws
// UsageError.
std::vector<CheckRow> requested_checks(const std::string& command, const Options& options,
                                       const std::vector<Check>& checks,
                                       const std::vector<std::string>& usual);

// In a run that would exit 0, checks that were asked for and all skipped become inconclusive.
void hold_to_requests(RunRecord& record);

}  // namespace quantgate
