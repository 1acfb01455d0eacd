#pragma once

#include <map>
#include <string>

#include "core/options.hpp"
#include "core/reproduction.hpp"
#include "suites/audit.hpp"

namespace quantgate {

// A server, as the flags of an audit describe it.
class LiveAudit {
 public:
  // `options` has its secrets. Throws UsageError.
  LiveAudit(const std::string& url, Options options);

  // The ids of the checks that an audit with these options runs.
  std::vector<std::string> planned_checks() const;

  // Throws RunError.
  Settings connect();

  // Of what the forecast has been told.
  void print_estimate() const;
  Shrinker shrinker();

  Audit audit;

 private:
  ServerUrl url_;
  Options options_;
  std::map<std::string, std::string> expected_;
};

}  // namespace quantgate
