#pragma once

#include <string>
#include <vector>

#include "core/observations.hpp"
#include "core/settings.hpp"

namespace quantgate::benchlocal {

// benchlocal's results JSON, as the observations that a run of ours would have made.
struct ImportedResults {
  std::vector<std::string> check_ids;
  Observations observations;
  Settings target;
};

// Throws UsageError.
ImportedResults import_results(const std::string& path);

}  // namespace quantgate::benchlocal
