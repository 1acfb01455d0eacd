#pragma once

#include <string>
#include <vector>

#include "core/check.hpp"
#include "suites/transcripts.hpp"

// `quantgate scan`: a check for each saved transcript.
namespace quantgate {

// Stores what the detector finds in each, not its text, and returns their ids in order: FILE, or
// FILE#N where a file has several. Throws UsageError.
std::vector<std::string> scan_files(const std::vector<std::string>& paths,
                                    const TranscriptOptions& options, Observations& observations);

Check scan_check(const std::string& id);

}  // namespace quantgate
