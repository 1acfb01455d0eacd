#pragma once

#include <string>
#include <vector>

#include "core/options.hpp"
#include "gate/compare/saved_runs.hpp"

// The flags of `quantgate compare`, and what they mean. All of these throw UsageError.
namespace quantgate {

CompareOptions compare_options(const Options& options);

// With the seed that it had.
Options options_of(const SavedRun& run);

bool asks_the_same(const Flag& flag, const Options& options, const Options& stored);

// Else it names a server.
bool names_a_run(const std::string& side);

// Adds the flags that shaped the baseline's requests, so that the candidate is asked the same.
void inherit_options(const SavedRun& baseline, Options& options);

// The checks, the baseline's or those `also_available`, that --only calls for, and those that any
// other flag asks for.
std::vector<std::string> checks_to_compare(const ComparedRun& baseline,
                                           const std::vector<std::string>& also_available,
                                           const Options& options);

// For a bound that none of these checks would hold the candidate to.
void refuse_idle_bounds(const Options& options, const std::vector<std::string>& check_ids);

// For two saved runs, on which they could have no effect.
void refuse_server_flags(const Options& options);

// For the audit that records a baseline at `url`.
Options baseline_audit_options(const std::string& url, const Options& options);

}  // namespace quantgate
