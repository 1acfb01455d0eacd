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
  // `typed` is this command line with its secrets; `options` is the run's, and must outlive this.
  // Throws UsageError.
  LiveAudit(const std::string& url, const Options& options, const Options& typed);

  // Throws RunError.
  Settings connect();

  // Of what the forecast has been told.
  void print_estimate() const;
  Shrinker shrinker() const;

  Audit audit;

 private:
  const Options& options_;
  std::map<std::string, std::string> expected_;
};

}  // namespace quantgate
