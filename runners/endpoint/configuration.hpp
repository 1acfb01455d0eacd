#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/errors.hpp"
#include "core/settings.hpp"

// What a server is really running, out of what its routes and its log say.
namespace quantgate {

class ForeignLog : public RunError {
 public:
  using RunError::RunError;
};

// In one spelling. The routes speak for the running process, so the log fills gaps. Throws
// ForeignLog when it is plainly another server's.
Settings reconcile(Settings from_routes, const Settings& from_log);

// With the formats resolved, and every usual setting present, if only as unknown.
Settings completed(Settings settings);

// Throws UsageError for a name that is never observed.
void check_expectable(const std::map<std::string, std::string>& expected);

// Throws RunError unless each was observed to be so.
void check_expected(const Settings& observed, const std::map<std::string, std::string>& expected);

// The names that those take.
std::vector<std::string> expectable_settings();

}  // namespace quantgate
