#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "gate/comparison.hpp"

// The flags of `quantgate compare`, and what they mean. All of these throw UsageError.
namespace quantgate {

std::vector<Flag> compare_flags();

Terms terms_in(const Options& options);

// Else it names a server.
bool names_a_run(const std::string& side);

// Takes passwords and queries out of the sides that are URLs.
void hide_urls(Invocation& invocation);

// Adds the flags that shaped the baseline's requests, so that the candidate is asked the same.
void inherit_options(const RunRecord& baseline, Options& options);

// For two saved runs, on which they could have no effect.
void refuse_server_flags(const Options& options);

// For the audit that records a baseline at `url`. `typed` still has its secrets.
Options baseline_audit_options(const std::string& url, const Options& options,
                               const Options& typed);

}  // namespace quantgate
