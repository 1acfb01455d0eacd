#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

struct Check;
struct CheckRow;

// A fault that a user knows of, and lives with.
struct ExpectedFailure {
  std::string checks;  // a check's id, or a glob
  std::string cause;   // if given, a failure with another cause is a new fault
  std::string reason;
};

inline constexpr size_t max_expected_failures_bytes = size_t{1} << 20;

// Reads lines of `CHECK [CAUSE]: REASON`. Throws UsageError, with the line, on a bad one, on a
// cause that no check gives, and on one that matches none of `checks`.
std::vector<ExpectedFailure> load_expected_failures(const std::string& path,
                                                    const std::vector<Check>& checks);

// The ids and globs in such a file, for a command that does not know its checks yet.
std::vector<std::string> checks_expected_to_fail(const std::string& path);

// A failure whose every cause is listed becomes `measured`, and a listed pass becomes `fail`.
void apply_expected_failures(const std::vector<ExpectedFailure>& expected, CheckRow& row);

Json to_json(const std::vector<ExpectedFailure>& expected);
std::vector<ExpectedFailure> expected_failures_from_json(const Json& json);  // throws DataError

}  // namespace quantgate
