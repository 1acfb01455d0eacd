#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "gate/compare/comparison.hpp"

namespace quantgate {

inline constexpr const char* settings_id = "compare/settings";
inline constexpr const char* basis_id = "compare/basis";
inline constexpr const char* drift_baseline_id = "drift/baseline";

// Those that only a comparison has.
std::vector<Check> comparing_checks();

// One of those, or one of the audit's, paired.
std::optional<Check> comparison_check(const std::string& id);

// The globs of the audit's checks that those of a comparison draw on.
std::vector<std::string> audit_globs(const std::vector<std::string>& globs);

// Those of the baseline's checks that `globs` call for. Throws UsageError.
std::vector<std::string> select_checks(const ComparedRun& baseline,
                                       const std::vector<std::string>& globs);

// The rows of a comparison of those checks.
std::vector<std::string> rows_for(const std::vector<std::string>& selected);

}  // namespace quantgate
